//! The warden: the process that builds the sandbox, starts the command and ends its tree.

mod again;
mod exec;
mod programs;
mod sampler;
mod watch;

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::CWD;
use rustix::process::{self, DumpableBehavior};
use rustix::thread::{CapabilitySet, CapabilitySets};
use stockade_policy::{Isolation, Plan};

use super::birth::{self, Cradle};
use super::cgroup::{Cgroup, OpenCgroup};
use super::floor::{self, Handles};
use super::git_config::Folders;
use super::job_control::Group;
use super::message::{Channel, Event, Failure, Step};
use super::namespaces::{self, Entered, Identity, Lookout, Post, Streams};
use super::ruleset::{self, Abi};
use super::seccomp::{self, Duties};
use super::supervisor::{self, Denials, Supervisor};
use super::{processes, refusals, sys};
use crate::git::{Repairs, open_memo};
use crate::{End, Ending, Launch, Limit, remove_tree};
use exec::Prepared;
pub(super) use sampler::INTERVAL as SAMPLING_INTERVAL;

/// All that the caller has found out for the warden, which must not ask itself: the environment's lock
/// may be held, and its user is not mapped yet.
#[derive(Clone, Copy)]
pub(super) struct Orders<'a> {
    pub launch: &'a Launch<'a>,
    pub identity: Identity,
    pub duties: Duties,
    /// For the `landlock` isolation, while the caller may still be filling them.
    pub rulesets: Option<&'a Handles>,
    pub group: Group,
    pub cgroup: Option<&'a Cgroup>,
    pub channel: &'a Channel,
    /// Readable once the caller has died.
    pub caller: Option<BorrowedFd<'a>>,
    /// The servers of the runs that share the host's loopback with this one.
    pub servers: Option<&'a OwnedFd>,
    /// Where further runs come from, if the warden is to be kept.
    pub control: Option<&'a Channel>,
}

/// The sandbox, which is built once.
struct Site {
    prepared: Prepared,
    /// The Landlock rulesets that the command enters: the floor or the mounts' backing, and the programs'.
    ruleset: Option<OwnedFd>,
    programs: Option<OwnedFd>,
    streams: Streams,
    cgroup: Option<OpenCgroup>,
    /// The folder that holds an ephemeral run's private folders.
    ephemeral: Option<OwnedFd>,
    denials: Denials,
    memo: Option<File>,
    /// These three are for `namespaces`. That supervisor serves every run, once a call has started it.
    folders: Arc<Folders>,
    post: Option<Post>,
    supervisor: Option<Supervisor>,
    /// How many threads the warden has between two runs.
    threads: u64,
}

/// What the warden holds while a command runs.
struct Run {
    command: i32,
    terminal: Option<OwnedFd>,
    repairs: Repairs,
    /// Until the first call that needs it.
    supervisor: Option<Supervisor>,
}

/// The whole life of a warden.
pub(super) fn run(orders: &Orders<'_>) {
    let started = Site::build(orders).and_then(|(mut site, listeners)| {
        let pristine =
            orders.control.map(|_| again::Pristine::note(orders)).transpose().step("watch the mounts")?;
        let run = site.start_command(orders)?;
        orders.channel.send_with(&Event::Started, &listeners).step("pass the listeners on")?;
        Ok((site, run, pristine))
    });
    let (mut site, run, pristine) = match started {
        Ok(started) => started,
        Err(failure) => return orders.channel.send(&Event::Failed(failure)),
    };
    if let Some((control, pristine)) = site.see_through(orders, run).and(orders.control.zip(pristine)) {
        while again::take_next(orders, &mut site, control, &pristine).is_some() {}
    }
    site.post.iter_mut().for_each(Post::close);
    // The supervisor's thread may be using what a return would drop.
    sys::exit(0)
}

impl Site {
    /// Also returns what listens for the host on a new loopback interface.
    fn build(orders: &Orders<'_>) -> Result<(Site, Vec<OwnedFd>), Failure> {
        let (launch, plan, duties) = (orders.launch, orders.launch.plan, orders.duties);
        (0..3)
            .try_for_each(|index| sys::set_stream(index, &launch.streams[index]))
            .step("take over the standard streams")?;
        let rulesets = orders.rulesets.into_iter().flat_map(|handles| [&handles.floor, &handles.ceiling]);
        let channels = [orders.channel].into_iter().chain(orders.control).map(AsFd::as_fd);
        let kept: Vec<BorrowedFd<'_>> =
            rulesets.chain(orders.servers).map(AsFd::as_fd).chain(channels).chain(orders.caller).collect();
        // SAFETY: the warden uses only the kept descriptors of the caller's, and leaves by `_exit`.
        unsafe { sys::close_all_but(&kept) }.step("close the caller's descriptors")?;
        let cgroup = orders.cgroup.map(Cgroup::open).transpose().step("open the run's cgroup")?;
        let ephemeral = plan.private.root.parent().filter(|_| plan.private.ephemeral);
        let ephemeral = ephemeral
            .map(|parent| sys::open_resolved(CWD, parent))
            .transpose()
            .step("open the state folder")?;
        let memo = open_memo(plan);
        let folders = Arc::new(if duties.renames { Folders::open(plan) } else { Folders::default() });

        let (mut prepared, Entered { ruleset, streams, listeners, post }) = match orders.rulesets {
            None => {
                let entered = namespaces::enter(plan, launch.loopback, orders.identity, duties.abi, || {
                    settle_in(orders)
                })?;
                if plan.limits.memory.is_some() || plan.limits.max_processes.is_some() {
                    processes::check_visible()
                        .step("follow the tree for its limits (the kernel lacks CONFIG_PROC_CHILDREN)")?;
                }
                entered
            }
            Some(handles) => {
                let prepared = settle_in(orders)?;
                process::set_child_subreaper(Some(process::getpid())).step("adopt orphans")?;
                orders
                    .channel
                    .await_ready()
                    .and_then(|()| ruleset::enter(&handles.ceiling))
                    .essential("enter a Landlock domain")?;
                let floor = rustix::io::fcntl_dupfd_cloexec(&handles.floor, 3).step("keep a descriptor")?;
                (prepared, Entered { ruleset: Some(floor), ..Entered::default() })
            }
        };
        let programs = plan.programs.as_deref().map(programs::ruleset).transpose()?;
        // The warden's memory is a copy of the caller's, secrets and all.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable).step("hide the warden's memory")?;
        process::chdir(&plan.cwd).step(format_args!("enter {}", plan.cwd.display()))?;
        let denials = Denials::default();
        let supervisor =
            prepared.listener.take().map(|it| Supervisor::new(it, orders, None, &folders, &denials));
        let supervisor = supervisor.transpose().step("start the supervisor")?;
        let threads = 1 + u64::from(post.is_some());
        let site = Site {
            prepared,
            ruleset,
            programs,
            streams,
            cgroup,
            ephemeral,
            denials,
            memo,
            folders,
            post,
            supervisor,
            threads,
        };
        Ok((site, listeners))
    }

    /// The warden has the command's standard streams, and is in its folder.
    fn start_command(&mut self, orders: &Orders<'_>) -> Result<Run, Failure> {
        let repairs =
            Repairs::begin_with(orders.launch.plan, self.memo.as_ref().and_then(|it| it.try_clone().ok()));
        let rulesets = [self.ruleset.as_ref(), self.programs.as_ref()];
        let started = self.prepared.start(orders, rulesets, self.cgroup.as_ref())?;
        if orders.group == Group::Shared {
            let _ = process::setpgid(None, None);
        }
        let is_job = matches!(orders.group, Group::Job { .. });
        let terminal = is_job
            .then(|| rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 3))
            .transpose()
            .step("keep the terminal")?;
        let supervisor = started.listener.map(|listener| {
            Supervisor::new(listener, orders, self.ruleset.as_ref(), &self.folders, &self.denials)
        });
        let supervisor = supervisor.transpose().step("start the supervisor")?;
        if let Some(supervisor) = &supervisor {
            started.not_run.iter().for_each(|program| supervisor.note_not_run(program));
        }
        sys::release_streams(orders.channel);
        Ok(Run { command: started.pid, terminal, repairs, supervisor })
    }

    /// Waits for the run's end, ends its tree and reports. `None` means that the caller is gone.
    fn see_through(&mut self, orders: &Orders<'_>, mut run: Run) -> Option<()> {
        let (plan, is_lasting) = (orders.launch.plan, self.supervisor.is_some());
        let mut lookout =
            self.post.as_mut().map(|post| Lookout::new(plan, post, &self.folders, self.denials.clone()));
        run.supervisor = run.supervisor.or(self.supervisor.take());
        let end = watch::until_the_end(orders, &mut run, lookout.as_mut());
        let leftovers = end_tree(orders.duties, run.command);
        if is_lasting {
            self.supervisor = run.supervisor.take();
            self.threads += u64::from(self.supervisor.is_none());
        }
        self.streams.finish();
        lookout.into_iter().for_each(Lookout::finish);
        let (mut denials, mut attempts) = self.denials.take();
        denials.extend(run.repairs.finish(plan));
        let Some(end) = end else {
            // The caller cannot tidy up.
            self.cgroup.iter().for_each(OpenCgroup::remove);
            // Removing a deep tree takes renames, which somebody must answer.
            let _ = self.supervisor.take().map(|supervisor| supervisor.start(plan));
            let name = Path::new(plan.private.root.file_name().unwrap_or_default());
            let _ = self.ephemeral.take().map(|parent| remove_tree(&parent.into(), name));
            return None;
        };
        let is_out_of_memory = self.cgroup.as_ref().is_some_and(OpenCgroup::ran_out_of_memory);
        let end = if is_out_of_memory { End::LimitExceeded(Limit::Memory) } else { end };
        attempts.extend(refusals::unrouted(orders, end));
        let ended = Event::Ended(Ending { end, leftovers, denials });
        orders.channel.send_with(&ended, refusals::pack(&attempts).as_slice()).ok()
    }
}

/// The steps that need nothing of the sandbox, and so are taken while that is being built.
fn settle_in(orders: &Orders<'_>) -> Result<Prepared, Failure> {
    // A stand-in has only the runtime's handlers, which `exec` drops.
    sys::reset_signal_handlers(!orders.launch.stand_in);
    let _ = rustix::thread::set_name(c"warden");
    // A signal to the caller's group must not take the warden with it. A command that is to stay in
    // that group has to be born there first.
    if orders.launch.own_session {
        process::setsid().step("start a session")?;
    } else if orders.group != Group::Shared {
        process::setpgid(None, None).step("start a process group")?;
    }
    // In its own namespaces the supervisor must be able to read a command that has made itself undumpable.
    give_up_privileges(if orders.duties.shares_host {
        CapabilitySet::empty()
    } else {
        CapabilitySet::SYS_PTRACE
    })?;
    Prepared::new(orders)
}

/// What the supervisor does for the command, it must do with no more privilege than the command has.
fn give_up_privileges(kept: CapabilitySet) -> Result<(), Failure> {
    // This ends at the kernel's last capability, or at once without the right to drop them.
    let mut bounding = (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    let _ = bounding.try_for_each(rustix::thread::remove_capability_from_bounding_set);
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    rustix::thread::set_capabilities(None, sets).step("drop capabilities")?;
    rustix::thread::set_no_new_privs(true).step("forbid new privileges")
}

/// Ends every process, and counts those other than the command that were still alive.
fn end_tree(duties: Duties, command: i32) -> u32 {
    if !processes::reap_exited() {
        return 0;
    }
    let is_leftover =
        |pid: &i32| *pid != command && processes::Stat::of(pid).is_some_and(|stat| stat.is_alive());
    let leftovers = processes::descendants().into_iter().filter(is_leftover).count();
    if !duties.shares_host && process::getpid().is_init() {
        // In a PID namespace, and only there, this reaches exactly the run's processes.
        let _ = sys::kill(-1, libc::SIGKILL);
    } else {
        // With no more groups being founded, a process that forks to stay ahead cannot get away.
        supervisor::stop_answering();
        let _ = sys::kill(-command, libc::SIGKILL);
    }
    processes::end_descendants();
    leftovers as u32
}

/// Finds out whether `isolation` works here by taking, in a warden of its own, the steps that a host may refuse.
pub(super) fn probe(plan: &Plan, isolation: Isolation) -> Result<(), Failure> {
    let (abi, identity) = (Abi::current(), Identity::current());
    let steps = || {
        if isolation == Isolation::Namespaces {
            return namespaces::probe(plan, identity);
        }
        floor::check_abi(abi).and_then(|()| supervisor::check_host())?;
        rustix::thread::set_no_new_privs(true).step("forbid new privileges")?;
        seccomp::probe_listener().essential(exec::LISTEN)
    };
    let work = |channel: &Channel| channel.send(&steps().map_or_else(Event::Failed, |()| Event::Started));
    let namespaces = if isolation == Isolation::Namespaces { namespaces::AT_BIRTH } else { 0 };
    birth::call(Cradle { namespaces, ..Cradle::default() }, work, |_, _| Ok(()))?.offspring.reap(false);
    Ok(())
}
