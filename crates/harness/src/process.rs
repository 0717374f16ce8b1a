//! Child processes on pipes or a terminal. Every wait has a deadline, so a hang is a failure with evidence.

use std::fs::{self, File};
use std::io::{Read, Write, pipe};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fmt};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::Value;

use super::{SECRET, World};

/// Whether `condition` comes true before a wait counts as a hang.
pub fn eventually(condition: impl FnMut() -> bool) -> bool {
    let seconds = env::var("STOCKADE_TEST_PATIENCE").map_or(30, |seconds| seconds.parse().unwrap());
    within(Duration::from_secs(seconds), condition)
}

pub fn within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    true
}

pub fn all_pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

pub struct Stat {
    pub name: String,
    pub state: String,
    pub parent: Option<Pid>,
}

pub fn process_stat(pid: Pid) -> Option<Stat> {
    let text = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    let state = fields.next()?.to_owned();
    Some(Stat { name: name.to_owned(), state, parent: Pid::from_raw(fields.next()?.parse().ok()?) })
}

/// How a process ended. `code` is `None` after a signal.
pub struct Output {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).expect("stdout is one JSON value")
    }

    /// The status as a shell would report it.
    pub fn status(&self) -> i32 {
        self.code.or(self.signal.map(|signal| 128 + signal)).unwrap()
    }

    pub fn leaks(&self) -> bool {
        self.text().contains(SECRET) || self.stderr.contains(SECRET)
    }

    #[track_caller]
    pub fn started(self) -> Self {
        assert!(self.text().starts_with("started\n"), "the command did not start");
        self
    }

    /// Checks for success and returns the trimmed output.
    #[track_caller]
    pub fn succeeds(&self) -> String {
        assert_eq!(self.code, Some(0), "exit status");
        self.text().trim().to_owned()
    }

    /// Checks for success, this output, and silence on stderr.
    #[track_caller]
    pub fn prints(&self, expected: &str) {
        assert_eq!(self.succeeds(), expected);
        assert_eq!(self.stderr, "", "stderr");
    }

    #[track_caller]
    pub fn refused(&self, cause: &str) {
        assert_eq!(self.code, Some(125), "exit status");
        assert_eq!(self.text(), "", "stdout");
        assert!(self.stderr.contains(cause), "stderr does not name {cause:?}");
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [stdout, stderr] = [&self.text(), &self.stderr].map(|text| format!("{text:.1500}"));
        write!(formatter, "status {}, stdout {stdout:?}, stderr {stderr:?}", self.status())
    }
}

/// Everything that has arrived on a stream so far.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(mut source: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut chunk = vec![0; 65536];
            // A terminal can report its end ahead of what was written just before. Asked again, it has that.
            for _ in 0..2 {
                while let Ok(length @ 1..) = source.read(&mut chunk) {
                    sink.lock().unwrap().extend_from_slice(&chunk[..length]);
                }
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    /// The bytes from `start` up to the next `text`.
    fn up_to(&self, text: &str, start: usize) -> Option<Vec<u8>> {
        let bytes = &self.bytes.lock().unwrap()[start..];
        let length = bytes.windows(text.len()).position(|window| window == text.as_bytes())?;
        Some(bytes[..length].into())
    }
}

pub struct Running {
    child: Child,
    input: Option<File>,
    stdout: Capture,
    stderr: Capture,
    /// How much of stdout `expect` has matched.
    seen: usize,
}

impl Running {
    /// The pipes go to `owner`, who could not otherwise reopen them as `/dev/stdout`.
    pub fn on_pipes(command: &mut Command, owner: Option<u32>) -> Self {
        let [(stdin, input), (out, stdout), (err, stderr)] = [(); 3].map(|()| pipe().unwrap());
        for end in [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()] {
            fchown(end, owner, owner).unwrap();
        }
        let child = launch(command, [stdin.into(), stdout.into(), stderr.into()]);
        let input = Some(OwnedFd::from(input).into());
        Self { child, input, stdout: Capture::new(out), stderr: Capture::new(err), seen: 0 }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        self.input.as_ref().unwrap().write_all(input.as_ref()).unwrap();
    }

    /// Waits for `text` after the previous match, and returns what came between the two.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        eventually(|| self.stdout.reader.is_finished() || self.stdout.up_to(text, self.seen).is_some());
        let Some(before) = self.stdout.up_to(text, self.seen) else {
            panic!("{text:?} did not come: stdout {:?}, stderr {:?}", self.stdout.text(), self.stderr.text());
        };
        self.seen += before.len() + text.len();
        String::from_utf8_lossy(&before).into_owned()
    }

    /// Waits for the process itself, whoever still holds its streams.
    #[track_caller]
    pub fn wait(&mut self) -> std::process::ExitStatus {
        let ended = eventually(|| self.child.try_wait().unwrap().is_some());
        assert!(ended, "hung: stdout {:.1500?}, stderr {:.1500?}", self.stdout.text(), self.stderr.text());
        self.child.wait().unwrap()
    }

    /// Ends the input, and waits for the process and for the end of its output.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.input = None;
        let status = self.wait();
        let closed = eventually(|| self.stdout.reader.is_finished() && self.stderr.reader.is_finished());
        assert!(closed, "the process ended, but something keeps its output open");
        let stdout = std::mem::take(&mut *self.stdout.bytes.lock().unwrap());
        let signal = std::os::unix::process::ExitStatusExt::signal(&status);
        Output { code: status.code(), signal, stdout, stderr: self.stderr.text() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn launch(command: &mut Command, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Child {
    let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().expect("the suite needs setsid");
    // `command` would keep the child's ends open, and the output would never end.
    let null = std::process::Stdio::null;
    command.stdin(null()).stdout(null()).stderr(null());
    child
}

/// A pseudo-terminal of 24 rows and 80 columns.
pub struct Terminal {
    master: File,
    pub path: String,
}

impl Terminal {
    /// Runs `words` as the session leader of a new terminal.
    pub fn start(world: &World, words: &[impl AsRef<std::ffi::OsStr>]) -> (Self, Running) {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&master).unwrap();
        let path = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let slave = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        world.own(&path);
        let terminal = Self { master, path };
        terminal.resize(24, 80);
        let mut command = world.command_under(&["--ctty"], words);
        let child = launch(&mut command, [(); 3].map(|()| slave.try_clone().unwrap()));
        let [input, output] = [(); 2].map(|()| terminal.master.try_clone().unwrap());
        let (stdout, stderr) = (Capture::new(output), Capture::new(std::io::empty()));
        (terminal, Running { child, input: Some(input), stdout, stderr, seen: 0 })
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        tcsetwinsize(&self.master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
    }
}
