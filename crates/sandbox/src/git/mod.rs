//! Mends what a run has left in its repositories. The policy says what; this is the same on every system.

mod mend;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use stockade_policy::Plan;
use stockade_policy::git::{Baseline, Depth, Memo, Mend, audit};

use crate::{Denial, DenialKind, quoted};
#[cfg(target_os = "linux")]
pub(crate) use mend::free_name;

/// So that the ending fits in one message.
const MAX_REPORTED: usize = 16;
const MAX_TARGET_CHARS: usize = 300;
/// For the repairs, and then again for each stage of the retreat from those that were not finished.
const TIME_LIMIT: Duration = Duration::from_secs(20);

/// What the repairs need to know of a run's beginning.
pub struct Repairs {
    baseline: Baseline,
    memo: Option<File>,
}

impl Repairs {
    /// Call it just before the command starts.
    pub fn begin(plan: &Plan) -> Repairs {
        Repairs::begin_with(plan, open_memo(plan))
    }

    /// For a process that can no longer open the memo itself.
    pub(crate) fn begin_with(plan: &Plan, memo: Option<File>) -> Repairs {
        Repairs { baseline: Baseline::take(plan), memo }
    }

    /// Call it once the tree is gone. It reports what was done.
    pub fn finish(&self, plan: &Plan) -> Vec<Denial> {
        let mut bytes = Vec::new();
        let kept = self.memo.as_ref().filter(|_| plan.git.uses_memo);
        let _ = kept.map(|mut file| file.rewind().and_then(|()| file.read_to_end(&mut bytes)));
        let mut memo = if bytes.is_empty() { Memo::default() } else { Memo::from_bytes(&bytes) };
        let mut denials = Vec::new();
        let mut repair = |depth| {
            mend_in_time(plan, &mut denials, |deadline| {
                audit(plan, &self.baseline, &mut memo, depth, deadline)
            })
        };
        if !repair(Depth::Whole) {
            repair(Depth::Foremost);
            repair(Depth::Protected);
            denials.extend(plan.git_places().map(|place| denial(DenialKind::Unmended, place)));
        }
        let mut denials = most_pressing(denials);
        if let Some((mut file, bytes)) =
            self.memo.as_ref().and_then(|file| Some((file, memo.changed_bytes()?)))
        {
            let _ = file.set_len(0).and_then(|()| file.rewind()).and_then(|()| file.write_all(&bytes));
        }
        denials.extend(self.baseline.failed_signing(plan).map(|signing| {
            let flags = signing.grant.iter().map(|(flag, value)| format!("{flag} {}", quoted(value)));
            let grant = Some(flags.collect::<Vec<_>>().join(" "));
            Denial { kind: DenialKind::Sign, target: signing.key.to_string_lossy().into(), grant }
        }));
        denials
    }
}

pub(crate) fn open_memo(plan: &Plan) -> Option<File> {
    // A run that can write no repository has nothing to add to it.
    let path = plan.git_places().next().and(plan.git.memo.as_ref())?;
    File::options().read(true).write(true).create(true).truncate(false).open(path).ok()
}

/// Makes the mends that `find` asks for, until it asks for no new one.
#[cfg(target_os = "linux")]
pub(crate) fn mend_all(plan: &Plan, mut find: impl FnMut() -> BTreeSet<Mend>) -> Vec<Denial> {
    let mut denials = Vec::new();
    if !mend_in_time(plan, &mut denials, |_| Some(find())) {
        denials.extend(find().iter().map(|mend| denial(DenialKind::Unmended, mend.path())));
    }
    most_pressing(denials)
}

/// Says whether it came to an end.
fn mend_in_time(
    plan: &Plan,
    denials: &mut Vec<Denial>,
    mut find: impl FnMut(Instant) -> Option<BTreeSet<Mend>>,
) -> bool {
    let (mut tried, deadline) = (BTreeSet::new(), Instant::now() + TIME_LIMIT);
    while let Some(mut mends) = find(deadline) {
        mends.retain(|mend| tried.insert(mend.clone()));
        if mends.is_empty() {
            return true;
        }
        for mend in mends {
            if Instant::now() > deadline {
                return false;
            }
            let kind = match (mend::carry_out(plan, &mend), &mend) {
                // An earlier mend, or another run's, has moved it.
                (Err(error), _) if error.kind() == ErrorKind::NotFound => continue,
                (Err(_), _) => DenialKind::Unmended,
                (Ok(()), Mend::Unlock(_) | Mend::Restore(..)) => DenialKind::Restored,
                (Ok(()), Mend::SetAside(_) | Mend::Disarm(..)) => DenialKind::SetAside,
            };
            denials.push(denial(kind, mend.path()));
        }
    }
    false
}

fn denial(kind: DenialKind, path: &Path) -> Denial {
    Denial { kind, target: path.to_string_lossy().chars().take(MAX_TARGET_CHARS).collect(), grant: None }
}

/// What could not be mended matters most.
fn most_pressing(mut denials: Vec<Denial>) -> Vec<Denial> {
    denials.sort_by_key(|denial| denial.kind != DenialKind::Unmended);
    denials.truncate(MAX_REPORTED);
    denials
}
