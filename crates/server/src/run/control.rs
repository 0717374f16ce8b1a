//! Steers one piece of work from other threads. No call here waits for the command.

use std::collections::VecDeque;
use std::io::{ErrorKind, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use stockade_command::{Cancel, Child, Error, Refusal, Switch, Terminal, WindowSize};

use super::Input;
use crate::{busy, invalid, lock, refusal};

/// How much input may wait for a command that does not read it.
const MAX_QUEUED: usize = 16 << 20;
/// What each piece costs besides its bytes.
const OVERHEAD: usize = 256;
/// An empty pipe takes this much without blocking, on every system.
const FITS_PIPE: usize = 4096;

/// A signal for a command. Windows has none, so there each ends the whole tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "they have their usual meanings")]
pub enum Signal {
    #[serde(rename = "SIGHUP")]
    Hup,
    #[serde(rename = "SIGINT")]
    Int,
    #[serde(rename = "SIGQUIT")]
    Quit,
    #[serde(rename = "SIGKILL")]
    Kill,
    #[serde(rename = "SIGTERM")]
    Term,
    #[serde(rename = "SIGUSR1")]
    Usr1,
    #[serde(rename = "SIGUSR2")]
    Usr2,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Cancel,
    Signal(Signal),
}

impl Order {
    fn give(self, switch: &Switch) {
        match self {
            #[cfg(unix)]
            Order::Signal(signal) => {
                use rustix::process::Signal as S;
                switch.signal(
                    [S::HUP, S::INT, S::QUIT, S::KILL, S::TERM, S::USR1, S::USR2][signal as usize].as_raw(),
                );
            }
            _ => switch.kill(),
        }
    }
}

type Piece = (Vec<u8>, Box<dyn FnOnce(bool) + Send>);

/// The handle on one request. It exists before the work starts, so no order can come too early.
#[derive(Clone, Default)]
pub struct Control(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    switch: Option<Switch>,
    terminal: Option<Terminal>,
    /// Any order ends the work of a lane that has no switch.
    cancel: Cancel,
    early_orders: Vec<Order>,
    early_size: Option<WindowSize>,
    is_paused: bool,
    is_over: bool,
    /// The command's input, while no thread is writing to it.
    stdin: Option<Box<dyn Write + Send>>,
    queue: VecDeque<Piece>,
    queued_bytes: usize,
    is_input_ended: bool,
}

impl Control {
    /// Ends the whole tree. The outcome is then `cancelled`.
    pub fn cancel(&self) {
        self.order(Order::Cancel);
    }

    /// Sends a signal to the command.
    pub fn signal(&self, signal: Signal) {
        self.order(Order::Signal(signal));
    }

    fn order(&self, order: Order) {
        let state = &mut *self.state();
        state.cancel.cancel();
        match &state.switch {
            Some(switch) => order.give(switch),
            None if state.early_orders.contains(&order) => {}
            None => state.early_orders.push(order),
        }
    }

    /// What a script or an action runs with.
    pub(crate) fn as_cancel(&self) -> Cancel {
        self.state().cancel.clone()
    }

    /// Stops or resumes the reading of output. A command blocks once its pipe is full, and what is left
    /// in the pipe when it ends is handed over even so.
    pub fn pause(&self, is_paused: bool) {
        self.state().is_paused = is_paused;
        self.0.1.notify_all();
    }

    /// Changes the size of the command's terminal.
    pub fn resize(&self, size: WindowSize) -> Result<(), Refusal> {
        let state = &mut *self.state();
        match (&state.terminal, &state.switch) {
            (Some(terminal), _) => terminal.resize(size).map_err(Error::io("resize the terminal"))?,
            (None, Some(_)) => return Err(invalid("the command has no terminal")),
            (None, None) => state.early_size = Some(size),
        }
        Ok(())
    }

    /// Queues input. Unless that is refused, another thread later tells `done` whether all of it was written.
    pub fn send(&self, bytes: Vec<u8>, done: impl FnOnce(bool) + Send + 'static) -> Result<(), Refusal> {
        let mut state = self.state();
        if state.is_input_ended {
            return Err(Control::input_closed());
        } else if state.queued_bytes > MAX_QUEUED {
            return Err(busy("the command has not read the 16 MiB of input that it was sent"));
        }
        state.queued_bytes += bytes.len() + OVERHEAD;
        state.queue.push_back((bytes, Box::new(done)));
        self.feed(&mut state);
        Ok(())
    }

    pub(crate) fn input_closed() -> Refusal {
        refusal("inputClosed", "the command's input is closed")
    }

    /// Closes the input once the queue is written. A terminal is sent Ctrl-D instead, and stays open.
    pub fn end_input(&self) {
        let mut state = self.state();
        state.is_input_ended = true;
        self.feed(&mut state);
    }

    /// Writes what is queued, on a thread that lasts only while there is any.
    fn feed(&self, state: &mut State) {
        if state.is_input_ended && state.terminal.is_some() {
            state.is_input_ended = false;
            state.queued_bytes += 1 + OVERHEAD;
            state.queue.push_back((vec![4], Box::new(|_| {})));
        }
        if state.queue.is_empty() {
            state.stdin.take_if(|_| state.is_input_ended);
        } else if let Some(stdin) = state.stdin.take() {
            let control = self.clone();
            // The command must not take a part of its input for the whole.
            if thread::Builder::new().spawn(move || control.write_queue(stdin)).is_err() {
                state.switch.iter().for_each(Switch::kill);
            }
        }
    }

    fn write_queue(&self, mut stdin: Box<dyn Write + Send>) {
        let mut state = self.state();
        while let Some((bytes, done)) = state.queue.pop_front() {
            drop(state);
            done(self.write_all(&mut stdin, &bytes));
            state = self.state();
            state.queued_bytes -= bytes.len() + OVERHEAD;
        }
        state.stdin = Some(stdin).filter(|_| !state.is_input_ended);
    }

    /// Linux never wakes a write that waits on a terminal whose command has ended, so those do not wait.
    fn write_all(&self, stdin: &mut dyn Write, mut bytes: &[u8]) -> bool {
        let mut pause = Duration::ZERO;
        while !bytes.is_empty() {
            match stdin.write(bytes).map_err(|error| error.kind()) {
                Ok(length @ 1..) => (bytes, pause) = (&bytes[length..], Duration::ZERO),
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) if !self.state().is_over => {
                    pause = (2 * pause).clamp(Duration::from_micros(100), Duration::from_millis(100));
                    thread::sleep(pause);
                }
                _ => return false,
            }
        }
        true
    }

    pub(super) fn attach(&self, child: &mut Child, input: Input) {
        let state = &mut *self.state();
        let switch = child.switch();
        #[cfg(unix)]
        let _ = child.terminal.as_ref().map(|terminal| rustix::io::ioctl_fionbio(terminal, true));
        state.early_orders.drain(..).for_each(|order| order.give(&switch));
        (state.switch, state.terminal) = (Some(switch), child.terminal.clone());
        if let Some((terminal, size)) = child.terminal.as_ref().zip(state.early_size) {
            let _ = terminal.resize(size);
        }
        state.is_input_ended |= matches!(input, Input::Closed(_)) && child.terminal.is_none();
        let (Input::Closed(mut first) | Input::Open(mut first)) = input;
        if let Some(pipe) = child.stdin.as_mut().filter(|_| first.len() <= FITS_PIPE) {
            // It fails only if the command wants none.
            let _ = pipe.write_all(&std::mem::take(&mut first));
        }
        if !first.is_empty() {
            state.queued_bytes += first.len() + OVERHEAD;
            state.queue.push_front((first, Box::new(|_| {})));
        }
        state.stdin = match child.terminal.clone() {
            Some(terminal) => Some(Box::new(terminal)),
            None => child.stdin.take().map(|pipe| Box::new(pipe) as _),
        };
        self.feed(state);
    }

    /// The work is over, or was refused.
    pub(crate) fn end(&self) {
        let mut state = self.state();
        (state.is_over, state.is_input_ended) = (true, true);
        (state.switch, state.terminal, state.stdin) = (None, None, None);
        let unwritten = std::mem::take(&mut state.queue);
        drop(state);
        self.0.1.notify_all();
        unwritten.into_iter().for_each(|(_, done)| done(false));
    }

    /// Waits for a pause to end, and says whether it has.
    pub(super) fn await_resume(&self, patience: Duration) -> bool {
        let waited =
            self.0.1.wait_timeout_while(self.state(), patience, |state| state.is_paused && !state.is_over);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    pub(crate) fn is_held_elsewhere(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.0)
    }
}
