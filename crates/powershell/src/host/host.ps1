# Sets up a runspace, and runs in it what arrives on standard input. message.rs describes the messages.

$ErrorActionPreference = 'Stop'
$reader = [IO.BinaryReader]::new([IO.BufferedStream]::new([Console]::OpenStandardInput()))
# A writer's own encoding throws at half a character, which cutting a string can leave.
$utf8 = [Text.UTF8Encoding]::new($false)
$standardOutput = [IO.StreamWriter]::new([Console]::OpenStandardOutput(), $utf8)
$standardError = [IO.StreamWriter]::new([Console]::OpenStandardError(), $utf8)
$lineFeed = [char]10

function Read-Message($values) {
    while ($true) {
        $kind = $reader.ReadString()
        if ($kind -in '.') { return }
        $text = $reader.ReadString()
        if ($kind -in 's') { $value = $text }
        elseif ($kind -in 'b') { $value = $text -in 'true' }
        elseif ($kind -in 'i') { $value = [int]$text }
        elseif ($kind -in 'l') { $value = [long]$text }
        elseif ($kind -in 'd') { $value = [double]$text }
        elseif ($kind -in 'n') { $value = $null }
        else {
            $count = [int]$text
            $value = $values.GetRange($values.Count - $count, $count).ToArray()
            $values.RemoveRange($values.Count - $count, $count)
            if ($kind -in 'o') {
                # A cast from a table would drop a member named PSTypeName.
                $object = [psobject]::new()
                for ($at = 0; $at -lt $count; $at += 2) {
                    $object.psobject.Properties.Add([psnoteproperty]::new($value[$at], $value[$at + 1]))
                }
                $value = $object
            }
        }
        [void]$values.Add($value)
    }
}

function Send-Reply($output, $errors, $verdict) {
    $standardOutput.Write(-join ($output, $marker, $verdict, $lineFeed))
    $standardError.Write(-join ($errors, $marker, $lineFeed))
    $standardOutput.Flush()
    $standardError.Flush()
}

function Set-WindowsEncoding {
    $session.SetVariable('OutputEncoding', $utf8)
    try { [Console]::OutputEncoding = $utf8 } catch {}
    if (-not $IsCoreCLR) { $session.SetVariable('PSDefaultParameterValues', @{ '*:Encoding' = 'utf8' }) }
}

# Where it cannot see the folders above its own, PowerShell starts somewhere else and says nothing.
function Enter-Folder {
    if ($session.Path.CurrentLocation.ProviderPath -eq $folder) { return }
    try { $null = $session.Path.SetLocation([WildcardPattern]::Escape($folder)) }
    catch { throw 'it cannot enter ' + $folder + '; on Windows, run `stockade prepare` as administrator' }
}

# Or a script could change PATH, so that an allowed name leads to a script file which no rule has seen.
function Set-ProgramAlias {
    foreach ($name in $granted.Split($lineFeed)) {
        $found = $session.InvokeCommand.GetCommand($name, 'Alias, Function, Cmdlet')
        if ($found) { continue }
        $found = $session.InvokeCommand.GetCommand($name, 'Application, ExternalScript')
        $path = if ($found) { $found.Path } else { [IO.Path]::Combine($PSHOME, 'not-installed', $name) }
        $null = $session.InvokeProvider.Item.Set('alias:' + $name, $path)
    }
}

function Add-Parameter {
    for ($at = 0; $at -lt $parameters.Count; $at += 2) {
        $name = $parameters[$at]
        $value = $parameters[$at + 1]
        # A command line has only text, which PowerShell would not take for a flag.
        if ($value -is [string] -and $value -in 'true', 'false') {
            foreach ($declared in $tree.ParamBlock.Parameters) {
                if ($declared.Name.VariablePath.UserPath -eq $name -and $declared.StaticType -in [bool], [switch]) {
                    $value = $value -eq 'true'
                }
            }
        }
        $null = $shell.AddParameter($name, $value)
    }
}

function Format-Fault($record) {
    $line = $record.InvocationInfo.ScriptLineNumber
    $place = if ($line -gt 0) { 'line {0}: ' -f $line }
    $said = $record.ToString().Trim() -replace '[\r\n]\s*', ' '
    if ($restricted -and $said -like '*+InternalPSCustomObject*') {
        $said = 'ConstrainedLanguage refuses [pscustomobject]@{...}; use a hashtable, or Select-Object with calculated properties'
    }
    -join ($place, $said, [Environment]::NewLine)
}

# Returns the exit status and the text for standard error.
function Get-Ending {
    $status = 0
    $lines = @(
        if (-not $quiet) {
            foreach ($record in $shell.Streams.Warning) { 'WARNING: ' + $record.Message + [Environment]::NewLine }
        }
        foreach ($record in $shell.Streams.Error) {
            # A program that writes to its standard error has not failed.
            if ($record.FullyQualifiedErrorId -like 'NativeCommandError*') { $record.ToString() + [Environment]::NewLine }
            else { $status = 1; Format-Fault $record }
        }
    )
    $native = $session.GetVariable('LASTEXITCODE')
    if ($native -is [int] -and $native) { $status = $native }
    $reason = $shell.InvocationStateInfo.Reason
    if ($reason -is [Management.Automation.ExitException]) { $status = $reason.Argument }
    elseif ($reason -is [Exception] -and $reason -isnot [Management.Automation.FlowControlException] -and $verdict -like 'exit*') {
        $status = 1
        $lines += if ($reason.ErrorRecord) { Format-Fault $reason.ErrorRecord } else { Format-Fault $reason }
    }
    $status
    -join $lines
}

$message = [Collections.ArrayList]::new()
Read-Message $message
$marker, $restricted, $cmdlets, $modules, $folder, $granted = $message
try {
    $state = [initialsessionstate]::CreateDefault2()
    $state.ThrowOnRunspaceOpenError = $true
    if ($cmdlets -and $IsCoreCLR) {
        # Far quicker than their module, and its other cmdlets then do not exist.
        foreach ($name in $cmdlets.Split($lineFeed)) {
            $type = 'Microsoft.PowerShell.Commands.{0}Command, Microsoft.PowerShell.Commands.Utility' -f $name.Replace('-', '')
            $state.Commands.Add([Management.Automation.Runspaces.SessionStateCmdletEntry]::new($name, [type]::GetType($type), ''))
        }
    }
    else { $state.ImportPSModule($modules.Split($lineFeed)) }
    $shell = [powershell]::Create($state)
    $session = $shell.Runspace.SessionStateProxy
    $session.SetVariable('PSModuleAutoLoadingPreference', 'None')
    if ($IsWindows -or -not $IsCoreCLR) { Set-WindowsEncoding }
    if ($folder) { Enter-Folder }
    if ($granted) { Set-ProgramAlias }
    # Only now, so that the operator's modules are loaded with the full language.
    if ($restricted) { $session.LanguageMode = 'ConstrainedLanguage' }
}
catch {
    Send-Reply '' $_.Exception.GetBaseException().Message 'failed'
    return
}
# With this, `exit` shows as the reason why the script stopped.
$settings = [Management.Automation.PSInvocationSettings]::new()
$settings.ExposeFlowControlExceptions = $true
$nothing = [Management.Automation.PSDataCollection[psobject]]::new()
$nothing.Complete()
Send-Reply '' '' 'ready'

while ($true) {
    $message = [Collections.ArrayList]::new()
    try { Read-Message $message } catch { return }
    $text, $commands, $quiet, $time, $parameters = $message
    $tokens = $faults = $null
    $tree = [Management.Automation.Language.Parser]::ParseInput($text, [ref]$tokens, [ref]$faults)
    if ($restricted) {
        $denials = Test-Syntax $text $tree $tokens $faults $commands.Split($lineFeed)
        if ($denials) { Send-Reply '' '' ('denied ' + ($denials -join '; ')); return }
    }

    $shell.Commands.Clear()
    $null = $shell.AddScript($text, $true)
    if ($parameters) { Add-Parameter }
    if (-not $cmdlets -and -not $quiet) { $shell.Commands.Commands[0].MergeMyResults('Information', 'Output') }
    $results = [Management.Automation.PSDataCollection[psobject]]::new()
    if ($shell.BeginInvoke($nothing, $results, $settings, $null, $null).AsyncWaitHandle.WaitOne($time)) {
        $verdict = 'exit {0}'
    }
    elseif ($shell.BeginStop($null, $null).AsyncWaitHandle.WaitOne(2000)) {
        # A loop without end may have written more than can be laid out in the time that is left.
        $verdict = if ($results.Count -gt 1000) { 'timeout cut' } else { 'timeout' }
        $results = $results.ReadAll()[0..999]
    }
    else { Send-Reply '' '' 'timeout'; return }
    $status, $errors = Get-Ending

    # A step of its own, so that what came before a `throw` or an `exit` is kept.
    $shell.Commands.Clear()
    $output = ''
    try { $output = -join $shell.AddCommand('Out-String').AddParameter('Width', 200).Invoke($results) }
    catch { $status = 1; $errors += Format-Fault $_.Exception.GetBaseException() }
    Send-Reply $output $errors ($verdict -f $status)
}
