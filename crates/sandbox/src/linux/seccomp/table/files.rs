//! The calls on files that go to the supervisor where there are no namespaces.

use libc::*;

use super::{Allow, Duties, Fail, Notify, Table, Test, each, first};

const FILE_CHANGES: &[c_long] = &[
    SYS_mkdirat,
    SYS_mknodat,
    SYS_unlinkat,
    SYS_symlinkat,
    SYS_linkat,
    SYS_RENAMEAT,
    SYS_renameat2,
    SYS_truncate,
    SYS_fchmod,
    SYS_fchmodat,
    super::SYS_FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
];
#[cfg(target_arch = "x86_64")]
pub(in crate::linux) const SYS_RENAMEAT: c_long = SYS_renameat;
#[cfg(target_arch = "aarch64")]
pub(in crate::linux) const SYS_RENAMEAT: c_long = 38;

/// The call that the C library's `rename` makes.
#[cfg(target_arch = "x86_64")]
pub(in crate::linux) const SYS_PLAIN_RENAME: c_long = SYS_rename;
#[cfg(not(target_arch = "x86_64"))]
pub(in crate::linux) const SYS_PLAIN_RENAME: c_long = SYS_RENAMEAT;

#[cfg(target_arch = "x86_64")]
const OLD_FILE_CHANGES: &[c_long] = &[
    SYS_creat,
    SYS_mkdir,
    SYS_mknod,
    SYS_unlink,
    SYS_rmdir,
    SYS_symlink,
    SYS_link,
    SYS_rename,
    SYS_chmod,
    SYS_chown,
    SYS_lchown,
    SYS_utime,
    SYS_utimes,
    SYS_futimesat,
];

pub(super) fn files(duties: Duties, table: &mut Table) {
    let open = |flags| {
        let listing = if duties.gaps.listings { O_DIRECTORY } else { 0 };
        // `shm_open` for reading, whose name must be led to the run's own folder like any other.
        let shared_memory =
            Test::masked(flags, !(O_NONBLOCK | O_LARGEFILE) as u32, (O_NOFOLLOW | O_CLOEXEC) as u32);
        let cases = [
            (Test::any_of(flags, O_PATH as u32), Allow),
            // This mode gives a descriptor only for `ioctl`, and Landlock asks no right for it.
            (Test::masked(flags, 3, 3), Fail(EACCES)),
            (Test::any_of(flags, (O_ACCMODE & !O_PATH | O_CREAT | O_TRUNC | listing) as u32), Notify),
            (shared_memory, Notify),
        ];
        first(cases, if duties.gaps.reads { Notify } else { Allow })
    };
    let access = |mode| {
        if duties.hides_closed_files {
            first([R_OK, F_OK].map(|question| (Test::equals(mode, question as u32), Notify)), Allow)
        } else {
            Allow
        }
    };
    table.extend(each(FILE_CHANGES, &Notify));
    table.extend([(SYS_openat, open(2)), (SYS_faccessat, access(2)), (SYS_faccessat2, access(2))]);
    #[cfg(target_arch = "x86_64")]
    table.extend(each(OLD_FILE_CHANGES, &Notify).chain([
        (SYS_open, open(1)),
        (SYS_access, access(1)),
        (SYS_uselib, Fail(ENOSYS)),
    ]));
}
