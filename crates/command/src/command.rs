//! The builder of a confined command: the one way into the command lane.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use stockade_policy::{Host, Plan, Policy, Variable};
use stockade_sandbox::Launch;

use crate::child::Parts;
use crate::network::Gateway;
use crate::private::PrivateFolders;
use crate::streams::{Stdio, Wiring};
use crate::terminal::Terminal;
use crate::{Child, Commons, Error, Outcome, WindowSize, shell, veto};

/// A command to run confined, built like a [`std::process::Command`].
///
/// The operator's config file always applies; [`policy`](Self::policy) is laid over it.
#[derive(Debug)]
pub struct Command {
    what: What,
    args: Vec<OsString>,
    cwd: Option<PathBuf>,
    env: Vec<(OsString, OsString)>,
    pub(crate) policy: Policy,
    plan: Option<Plan>,
    streams: [Option<Stdio>; 3],
    terminal: Option<WindowSize>,
    commons: Option<Commons>,
    detach: bool,
    pub(crate) trace: bool,
    stand_in: bool,
}

#[derive(Debug)]
enum What {
    Program(OsString),
    Text { text: OsString, shell: Option<OsString> },
}

impl Command {
    /// Runs `program`, which is looked up on `PATH` inside the sandbox. As in a shell, the outcome's
    /// exit code is 127 if there is no such program and 126 if it cannot be run.
    pub fn new(program: impl AsRef<OsStr>) -> Command {
        Command::of(What::Program(program.as_ref().into()))
    }

    /// Runs `text` in the default shell: bash where there is one, else sh. On Windows it is
    /// PowerShell 7, else Windows PowerShell, else cmd.
    pub fn shell(text: impl AsRef<OsStr>) -> Command {
        Command::of(What::Text { text: text.as_ref().into(), shell: None })
    }

    /// Runs `text` in the named shell.
    pub fn in_shell(shell: impl AsRef<OsStr>, text: impl AsRef<OsStr>) -> Command {
        Command::of(What::Text { text: text.as_ref().into(), shell: Some(shell.as_ref().into()) })
    }

    fn of(what: What) -> Command {
        let (args, env, streams) = Default::default();
        Command {
            what,
            args,
            cwd: None,
            env,
            policy: Policy::default(),
            plan: None,
            streams,
            terminal: None,
            commons: None,
            detach: false,
            trace: false,
            stand_in: false,
        }
    }

    /// The program or the text, and the arguments.
    pub(crate) fn words(&self) -> impl Iterator<Item = &OsString> {
        let (What::Program(first) | What::Text { text: first, .. }) = &self.what;
        [first].into_iter().chain(&self.args)
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.what, What::Text { .. })
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Command {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Command {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable. Of the caller's own, the command gets only a short allow-list.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Command {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets the folder that the command starts in, and from which its workspace is found.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Command {
        (self.cwd, self.plan) = (Some(folder.as_ref().into()), None);
        self
    }

    /// Sets the policy.
    pub fn policy(&mut self, policy: Policy) -> &mut Command {
        (self.policy, self.plan) = (policy, None);
        self
    }

    /// Sets standard input. By default it is inherited, except that [`output`](Self::output) gives none.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Command {
        self.streams[0] = Some(stream.into());
        self
    }

    /// Sets standard output. By default it is inherited, except that [`output`](Self::output) captures it.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Command {
        self.streams[1] = Some(stream.into());
        self
    }

    /// Sets standard error, with the defaults of [`stdout`](Self::stdout).
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Command {
        self.streams[2] = Some(stream.into());
        self
    }

    /// Gives the command a new terminal in place of its three streams. The other end is in the [`Child`].
    pub fn terminal(&mut self, size: WindowSize) -> &mut Command {
        self.terminal = Some(size);
        self
    }

    /// Lets the command reach the servers of the others that share `commons`, and them reach its own.
    pub fn share(&mut self, commons: &Commons) -> &mut Command {
        self.commons = Some(commons.clone());
        self
    }

    /// Keeps the command from the caller's terminal, even by `/dev/tty`, and from the signals typed there.
    /// A command with a [`terminal`](Self::terminal) of its own, or that [shares](Self::share), always is.
    pub fn detach(&mut self) -> &mut Command {
        self.detach = true;
        self
    }

    /// Also records the refusals that the kernel makes alone, at some cost in speed. Linux only.
    pub fn trace(&mut self) -> &mut Command {
        self.trace = true;
        self
    }

    /// Makes this process stand in for the command, as `stockade run` does: from the start of the run
    /// its signals go to the command instead, and it stops when the command stops. This is for a
    /// program that has no other thread and does nothing else.
    pub fn stand_in(&mut self) -> &mut Command {
        self.stand_in = true;
        self
    }

    /// Makes the plan for the next start, to look at first. Each start otherwise makes its own,
    /// because what must be protected changes as the workspace does.
    pub fn plan(&mut self) -> Result<&Plan, Error> {
        self.plan_on(&self.host()?)
    }

    pub(crate) fn host(&self) -> Result<Host, Error> {
        let mut host = current_host()?;
        host.cwd.extend(&self.cwd);
        Ok(host)
    }

    /// [`plan`](Self::plan) for another folder and environment than this process's.
    pub fn plan_on(&mut self, host: &Host) -> Result<&Plan, Error> {
        Ok(self.plan.insert(self.policy.plan(host)?))
    }

    /// Makes the next start under a plan that has just been made, whatever the policy says.
    pub fn under(&mut self, plan: Plan) -> &mut Command {
        self.plan = Some(plan);
        self
    }

    /// Starts the command.
    pub fn spawn(&mut self) -> Result<Child, Error> {
        self.start([Stdio::inherit(), Stdio::inherit(), Stdio::inherit()])
    }

    /// Runs the command to its end.
    pub fn status(&mut self) -> Result<Outcome, Error> {
        self.spawn()?.wait()
    }

    /// Runs the command to its end and captures its output, as [`Child::wait_with_output`] does.
    pub fn output(&mut self) -> Result<Outcome, Error> {
        self.start([Stdio::null(), Stdio::piped(), Stdio::piped()])?.wait_with_output()
    }

    fn start(&mut self, defaults: [Stdio; 3]) -> Result<Child, Error> {
        let Some(mut plan) = self.plan.take() else {
            self.plan()?;
            return self.start(defaults);
        };
        for (name, value) in &self.env {
            let name = Variable::new(name, None).map_err(Error::Usage)?.name;
            plan.env.insert(Host::variable_name(name), value.clone());
        }
        let (program, args, shell) = match &self.what {
            What::Program(program) => (program.clone(), self.args.clone(), None),
            What::Text { text, shell } => {
                let has_env = !self.env.is_empty();
                let call = shell::Invocation::of(shell.as_deref(), text, &self.args, has_env, &mut plan)?;
                (call.program, call.args, Some(call.name))
            }
        };

        let text = match &self.what {
            What::Text { text, .. } => shell.as_deref().map(|shell| (shell, text.as_os_str())),
            What::Program(_) => None,
        };
        veto::check(&plan, &program, &args, text)?;

        let private = PrivateFolders::prepare(&plan)?;
        // A proxy that refuses them all learns the names of the hosts, where the kernel sees only addresses.
        plan.reach.always_proxy |= self.trace;
        let gateway = match &self.commons {
            Some(commons) => commons.gateway(&plan)?,
            None => Gateway::open(&plan, false)?.into(),
        };
        let mut pass = gateway.admit(&mut plan)?;
        let (terminal, [input, output, errors]) = match self.terminal {
            Some(size) => Terminal::open(size).map(|(terminal, streams)| (Some(terminal), streams))?,
            None => (None, defaults),
        };
        let given = |index: usize| self.streams[index].as_ref().filter(|_| terminal.is_none());
        let wanted =
            [(0, &input), (1, &output), (2, &errors)].map(|(index, usual)| given(index).unwrap_or(usual));
        let (streams, wiring) =
            Wiring::new(wanted, plan.limits.max_output).map_err(Error::io("set up the command's streams"))?;
        let started = std::time::Instant::now();
        let tree = stockade_sandbox::spawn(Launch {
            stand_in: self.stand_in,
            own_session: self.detach || terminal.is_some() || self.commons.is_some(),
            own_terminal: terminal.is_some(),
            trace: self.trace,
            loopback: gateway.loopback(),
            ..Launch::new(&plan, &program, &args, streams)
        })?;
        pass.start()?;
        Child::new(tree, wiring, terminal, Parts { plan, private: Some(private), pass, started, shell })
    }
}

/// This process's folder and environment.
pub fn current_host() -> Result<Host, Error> {
    Host::current().map_err(Error::io("find the current folder"))
}
