//! The caller's handle on a run.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use stockade_policy::{Isolation, Network, Plan};

use super::birth::{self, Born, Cradle, Offspring};
use super::cgroup::Cgroup;
use super::floor::{self, Rulesets};
use super::job_control::JobControl;
use super::message::{Channel, Event, Failure, Request, Step};
use super::ruleset::Abi;
use super::seccomp::Duties;
use super::spares::{Basis, Spare, Spares};
use super::{namespaces, processes, refusals, supervisor, warden};
use crate::git::{Repairs, mend_all};
use crate::{End, Ending, Error, Launch};

const SHORT_RUN: Duration = Duration::from_millis(10);

/// A confined command and all its descendants. Dropping it ends them.
pub struct Tree {
    isolation: Isolation,
    channel: Arc<Channel>,
    own_session: bool,
    job_control: JobControl,
    state: State,
    id: Option<u32>,
    is_asking: bool,
    warden: Option<Warden>,
    plan: Plan,
    started: Instant,
    /// Dropped after the tree has ended.
    _cgroup: Option<Cgroup>,
}

enum Warden {
    /// It exits when the run has ended.
    Single(Offspring),
    /// It is then kept for another.
    Lasting(Box<Spare>, Arc<Spares>),
}

enum State {
    Running,
    Ended(Ending),
    /// With what kept the command from starting, if the warden said.
    WardenDied(Option<String>),
}

/// Ends or signals a [`Tree`] from any thread. Once the tree is gone it does nothing.
#[derive(Clone, Debug)]
pub struct Stopper {
    channel: Arc<Channel>,
    own_session: bool,
}

impl Stopper {
    /// Ends the whole tree, and gives `end` as the reason.
    pub fn stop(&self, end: End) {
        self.channel.send(&Request::Stop(end));
    }

    /// Sends a signal to the command, and in a session of its own to its whole process group.
    pub fn signal(&self, number: i32) {
        self.channel.send(&Request::Signal { number, whole_group: self.own_session });
    }
}

impl Tree {
    pub(super) fn start(launch: &Launch<'_>, isolation: Isolation) -> Result<Tree, Failure> {
        let (plan, abi, identity) = (launch.plan, Abi::current(), namespaces::Identity::current());
        let job_control = JobControl::new(launch).step("take over signals")?;
        let duties = Duties { traced: launch.trace, ..Duties::of(plan, isolation, abi, job_control.group) };
        let rulesets = duties.shares_host.then(|| {
            floor::check_abi(abi)?;
            Rulesets::new(plan, abi).essential("make a Landlock ruleset")
        });
        let (rulesets, handles) = rulesets.transpose()?.unzip();
        let cgroup = Cgroup::create(&plan.limits);
        // The channel alone would outlive the caller in a child that it has forked.
        let caller = pidfd_open(getpid(), PidfdFlags::empty()).ok();
        let own_loopback = launch.loopback.filter(|_| !duties.shares_host && plan.network == Network::None);
        let lasting = own_loopback.filter(|loopback| loopback.is_lasting);
        let shared_namespaces = lasting.map(|loopback| loopback.namespaces()).transpose()?;
        let servers =
            launch.loopback.filter(|_| duties.ip).map_or(Ok(None), |loopback| loopback.servers())?;
        let spares =
            Spares::of(launch).map(|spares| Ok((spares, Basis::of(plan, isolation)?, Channel::pair()?)));
        let spares = spares.transpose().map_err(|error: rustix::io::Errno| error).step("keep a warden")?;
        let work = |channel: &Channel| {
            let (group, cgroup, caller) =
                (job_control.group, cgroup.as_ref(), caller.as_ref().map(AsFd::as_fd));
            warden::run(&warden::Orders {
                launch,
                identity,
                duties,
                group,
                rulesets: handles.as_ref(),
                cgroup,
                channel,
                caller,
                servers,
                control: spares.as_ref().map(|(.., (_, theirs))| theirs),
            });
        };
        let meanwhile = |channel: &Channel, warden: &Offspring| {
            let Some(rulesets) = rulesets else { return Ok(()) };
            let housekeeping = [
                plan.private.root.parent().filter(|_| plan.private.ephemeral),
                cgroup.as_ref().map(Cgroup::parent),
            ];
            let housekeeping: Vec<_> = housekeeping.into_iter().flatten().collect();
            warden.work_alongside().step("give the warden its CPUs")?;
            supervisor::check_host()?;
            rulesets
                .fill(launch, duties.gaps, &housekeeping, || channel.send_ready())
                .step("make the Landlock rules")
        };
        let cradle = Cradle {
            namespaces: if duties.shares_host { 0 } else { namespaces::AT_BIRTH },
            within: shared_namespaces.as_deref().unwrap_or_default(),
            dedicated: launch.stand_in,
        };
        let Born { channel, offspring, gifts } = birth::call(cradle, work, meanwhile)?;
        own_loopback.into_iter().zip([gifts]).for_each(|(loopback, listeners)| loopback.settle(listeners));
        let warden = match spares {
            Some((spares, basis, (control, _))) => {
                Warden::Lasting(Spare::new(isolation, basis, control, offspring).into(), spares.clone())
            }
            None => Warden::Single(offspring),
        };
        Ok(Tree::new(launch, isolation, channel, job_control, warden, cgroup))
    }

    /// Starts the launch in the sandbox of an earlier run, if one fits.
    pub(super) fn start_in_spare(launch: &Launch<'_>) -> Option<Tree> {
        let (spares, job_control) = (Spares::of(launch)?, JobControl::new(launch).ok()?);
        let (channel, spare) = spares.start(launch)?;
        let isolation = spare.isolation;
        Some(Tree::new(
            launch,
            isolation,
            channel,
            job_control,
            Warden::Lasting(spare.into(), spares.clone()),
            None,
        ))
    }

    fn new(
        launch: &Launch<'_>,
        isolation: Isolation,
        channel: Channel,
        job_control: JobControl,
        warden: Warden,
        cgroup: Option<Cgroup>,
    ) -> Tree {
        Tree {
            isolation,
            channel: Arc::new(channel),
            own_session: launch.own_session,
            job_control,
            state: State::Running,
            id: None,
            is_asking: false,
            warden: Some(warden),
            plan: launch.plan.clone(),
            started: Instant::now(),
            _cgroup: cgroup,
        }
    }

    /// The command's process id on the host, unless it is over.
    pub fn id(&mut self) -> Result<Option<u32>, Error> {
        self.channel.send(&Request::Identify);
        self.is_asking = true;
        while self.is_asking && matches!(self.state, State::Running) {
            self.has_news(None);
            self.try_wait()?;
        }
        Ok(self.id)
    }

    /// While it is idle, the tree is measured against its limits only once a second.
    pub fn set_idle(&self, is_idle: bool) {
        self.channel.send(&Request::Idle(is_idle));
    }

    /// What confines it.
    pub fn isolation(&self) -> Isolation {
        self.isolation
    }

    /// A way to end it while another thread waits for it.
    pub fn stopper(&self) -> Stopper {
        Stopper { channel: self.channel.clone(), own_session: self.own_session }
    }

    /// Waits until every process is gone.
    pub fn wait(&mut self) -> Result<Ending, Error> {
        loop {
            if let Some(ending) = self.advance(None)? {
                return Ok(ending);
            }
        }
    }

    /// The ending, if every process is gone.
    pub fn try_wait(&mut self) -> Result<Option<Ending>, Error> {
        self.advance(Some(&Timespec::default()))
    }

    fn advance(&mut self, patience: Option<&Timespec>) -> Result<Option<Ending>, Error> {
        while matches!(self.state, State::Running) && self.has_news(patience) {
            let (event, mut gifts) = self.channel.receive_with().unzip();
            self.state = match event {
                Some(Event::Ended(mut ending)) => {
                    let attempts = gifts.as_mut().and_then(Vec::pop).map(refusals::unpack);
                    refusals::confirm(&self.plan, attempts.unwrap_or_default(), &mut ending.denials);
                    State::Ended(ending)
                }
                Some(Event::Failed(Failure::Setup(cause) | Failure::Unusable(cause))) => {
                    State::WardenDied(Some(cause))
                }
                None => State::WardenDied(None),
                Some(Event::Stopped(signal)) => {
                    self.job_control.follow_stop(signal, &self.channel);
                    continue;
                }
                Some(Event::Command(own)) => {
                    let handle = gifts.as_mut().and_then(Vec::pop);
                    self.id = match self.isolation {
                        Isolation::Namespaces => handle.and_then(processes::id_of),
                        _ => Some(own as u32),
                    };
                    self.is_asking = false;
                    continue;
                }
                Some(Event::Started | Event::Continued) => continue,
            };
            match (self.warden.take(), &self.state) {
                (Some(Warden::Lasting(spare, spares)), State::Ended(_)) => spares.keep(*spare),
                (single, State::Ended(_)) => self.warden = single,
                (Some(Warden::Single(offspring)), _) => offspring.reap(true),
                // Dropping a spare waits for its guard, which ends the orphans.
                _ => {}
            }
            if matches!(self.state, State::WardenDied(None)) {
                self.repair_in_the_wardens_place();
            }
            self.job_control.reclaim_terminal();
        }
        match &self.state {
            State::Running => Ok(None),
            State::Ended(ending) => Ok(Some(ending.clone())),
            State::WardenDied(cause) => Err(cause.clone().map_or(Error::SupervisorDied, Error::Setup)),
        }
    }

    /// How `HEAD` stood is lost with the warden, but what could run a program is still set aside.
    fn repair_in_the_wardens_place(&self) {
        if self.isolation == Isolation::Namespaces {
            mend_all(&self.plan, || stockade_policy::git::new_names(&self.plan));
        }
        Repairs::begin(&self.plan).finish(&self.plan);
    }

    fn has_news(&self, patience: Option<&Timespec>) -> bool {
        let signals = self.job_control.signals.as_ref().map(|signals| signals.0.as_fd());
        let sources = [self.channel.as_fd()].into_iter().chain(signals);
        let mut sources: Vec<PollFd<'_>> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = poll(&mut sources, patience);
        if sources.get(1).is_some_and(|signals| !signals.revents().is_empty()) {
            self.job_control.pass_on_signals(&self.channel);
        }
        !sources[0].revents().is_empty()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if matches!(self.state, State::Running) {
            self.stopper().stop(End::Cancelled);
            let _ = self.wait();
        }
        // A stand-in is about to exit, and need not wait while the kernel takes the warden down. Only
        // by waiting does it get the tree's CPU time to show to `time`, so it skips that only after a short run.
        let is_adopted =
            self.job_control.signals.is_some() && self.started.elapsed() < SHORT_RUN && has_reaping_init();
        if let Some(Warden::Single(offspring)) = self.warden.take().filter(|_| !is_adopted) {
            offspring.reap(false);
        }
    }
}

/// A host's init reaps orphans. A container's may be any program, and would collect a zombie for each run.
fn has_reaping_init() -> bool {
    const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
    rustix::fs::stat(c"/proc/self/ns/pid").is_ok_and(|namespace| namespace.st_ino == INITIAL_PID_NAMESPACE)
}
