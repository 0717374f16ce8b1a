//! Fuzz targets.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use stockade_fuzz::Target;
use stockade_policy::{Access, Kind, Plan, Policy, Rule, Source};

use super::members::Mark;
use super::profile::Profile;
use super::tests::Site;

/// Whatever a denied file is called, the profile's text is the same, and the name is whole in a parameter.
pub const PROFILE: Target = Target {
    check: |bytes| {
        static PLAN: LazyLock<Plan> = LazyLock::new(|| Site::new().plan(Policy::default()));
        static USUAL: LazyLock<String> = LazyLock::new(|| denying(b"a").unwrap().text);
        fn denying(name: &[u8]) -> Option<Profile> {
            let (mut plan, name) = (PLAN.clone(), OsStr::from_bytes(name));
            let path = plan.workspace.join(name);
            plan.rules.push(Rule { path, access: Access::None, kind: Kind::File, source: Source::Operator });
            Profile::of(&plan, &[], Mark::random()).ok()
        }
        let name: Vec<u8> = b"a".iter().chain(bytes).copied().filter(|&byte| byte != b'/').collect();
        if let Some(profile) = denying(&name) {
            assert_eq!(profile.text, *USUAL);
            assert!(profile.parameters.iter().any(|(_, path)| path.as_bytes().ends_with(&name)));
        }
    },
    seeds: &[b"\")) (allow default) ; \\ [\xc3\xa9]=\n", b"\xff"],
};
