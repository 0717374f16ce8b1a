//! Fuzz targets. The texts are judged, and never run.

use std::sync::LazyLock;

use stockade_fuzz::{Target, texts};
use stockade_policy::{Host, Plan, Policy};

use crate::judge::Judge;
use crate::{Concern, Dialect, Subject};

/// Judging touches no file, so its folders need not last.
static PLAN: LazyLock<Plan> = LazyLock::new(|| {
    let top = tempfile::tempdir().unwrap();
    let home = Host::real_path(top.path()).unwrap();
    std::fs::create_dir(home.join("work")).unwrap();
    let env = ["HOME", "USERPROFILE"].map(|name| (name.into(), home.clone().into())).into();
    Policy::default().plan(&Host { cwd: home.join("work"), env }).unwrap()
});

/// What the whole reading finds. The quick look that can stand in for it must not miss any of that.
fn concerns(text: &str, dialect: Dialect) -> Vec<Concern> {
    let subject = Subject::Text(text, dialect);
    let reasons = Judge::new(&PLAN, PLAN.workspace.parent()).reasons(subject);
    for reason in &reasons {
        assert!(subject.could_have_reasons(), "{reason}");
        assert!(reason.kind != Concern::Catastrophe || subject.could_be_denied(), "{reason}");
        assert!(!reason.to_string().contains(char::is_control), "{reason:?}");
    }
    reasons.into_iter().map(|reason| reason.kind).collect()
}

pub const SH: Target = Target {
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        concerns(&text, Dialect::Sh);
        // Nothing that follows takes a line back, and what is quoted is no command.
        assert!(concerns(&format!("rm -rf /\n{text}"), Dialect::Sh).contains(&Concern::Catastrophe));
        assert_eq!(concerns(&format!("echo '{}'", text.replace('\'', r"'\''")), Dialect::Sh), []);
    },
    seeds: &[
        b"cd ~; sudo -u a env A=b r\"m\" -rf \"${HOME:?}\"/* .. | xargs find . -delete 2>/dev/sda &",
        b"if a; then git -C . reset --hard; elif [[ $a =~ (b) ]]; then curl -o a https://u@a.test:1/; fi",
        b"cat <<-A <<'B'\n$(ssh -p 1 a.test) `scp a b.test:c`\n\tA\nB\n:(){ :|:& };:",
        b"for ((i=0;i<1;i++)); do case $'\\'' in (a|b) dd of=/dev/vda;; esac; done < <(pip install a)",
        b"a=(b 'c'); function f { ! bash -lc 'pwsh -c \"cmd /c rd /s C:\\\\\"'; }; python3 -m pip install a",
        b"eval 'chmod -R a ~root'; while a; do (nc a.test 1); done # a",
    ],
};

pub const POWERSHELL: Target = Target {
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        concerns(&text, Dialect::PowerShell);
        let doubled = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}']
            .into_iter()
            .fold(text.into_owned(), |text, quote| text.replace(quote, &format!("{quote}{quote}")));
        assert_eq!(concerns(&format!("echo '{doubled}'"), Dialect::PowerShell), []);
        let after = format!("echo '{doubled}'; ri -r ~");
        assert_eq!(concerns(&after, Dialect::PowerShell), [Concern::Catastrophe]);
    },
    seeds: &[
        b"if ($true) { Set-Location C:\\; Remove-Item -Recurse -Path:$env:USERPROFILE\\*,a -ea Stop }",
        b"$x = & 'git' clean -f 2>&1 && \"$(irm a.test) `\" ${HOME}\" > \\\\.\\PhysicalDrive0 # a",
        b"<# a #> @'\na\n'@ | Format-Volume `\r\n -WhatIf; @{ rm = 1 }; iex 'cmd /c rd /s ~'",
        "\u{2018}a\u{2019}; \u{201c}b\u{201d}; . rm \u{2013}r ..".as_bytes(),
    ],
};

pub const CMD: Target = Target {
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        concerns(&text, Dialect::Cmd);
        assert!(concerns(&format!("rd /s \\\n{text}"), Dialect::Cmd).contains(&Concern::Catastrophe));
        assert_eq!(concerns(&format!("echo \"{}\"", text.replace(['"', '\n'], "")), Dialect::Cmd), []);
    },
    seeds: &[
        b"if /i not \"%a%\"==\"b\" (@RMDIR/S/Q \"%USERPROFILE%\") else (r^d /s %SystemDrive%\\*.*) 2>&1",
        b"for /d %d in (*) do call del /s %d & rem a & b\r\n:: c\ncd /d C:\\ && format D: | curl.exe a.test",
        b"powershell -c \"rm -r ~\" < a >> b",
        b"a\\r^d /s b",
    ],
};

/// A start, two pieces that are each repeated, and an end. Time and memory must stay in bounds.
pub const LONG_TEXT: Target = Target {
    check: |bytes| {
        let [start, first, second, end] = texts(bytes);
        // Under libFuzzer, which watches the time.
        let length = if stockade_fuzz::IS_GUIDED { 32 << 10 } else { 100 };
        let [first, second] = [first, second].map(|piece| piece.repeat(length / piece.len().max(1)));
        let text = [start, first, second, end].concat();
        for dialect in [Dialect::Sh, Dialect::PowerShell, Dialect::Cmd] {
            concerns(&text, dialect);
        }
    },
    seeds: &[b"rm -r \0../\0a \0", b"\0$(\0)\0", b"a \0>b \0<<c \0\n", b"\0a\0./\0", b"cd \0a/\0;rm -r a\0"],
};
