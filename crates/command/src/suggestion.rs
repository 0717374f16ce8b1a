//! The policy that would have allowed what a run was refused.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use crate::{Denial, printable};

const KEYS: [(&str, &str); 4] = [
    ("--read", "read"),
    ("--write", "write"),
    ("--allow-host", "allowHosts"),
    ("--allow-socket", "allowSockets"),
];

/// It displays as a policy file, for the operator to review. Nothing applies it.
#[derive(Clone, Copy, Debug)]
pub struct Suggestion<'a>(pub &'a [Denial]);

impl Suggestion<'_> {
    fn values(&self, flag: &str) -> BTreeSet<String> {
        let grants = self.0.iter().filter_map(|denial| denial.grant.as_deref()?.split_once(' '));
        grants.filter(|(name, _)| *name == flag).map(|(_, value)| unquoted(value)).collect()
    }
}

impl fmt::Display for Suggestion<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# The command chose what to try. Read every line before you use this with --policy.")?;
        let written = self.values("--write");
        for (flag, key) in KEYS {
            let values = self.values(flag);
            let is_covered = |value: &String| {
                let wider = values
                    .iter()
                    .filter(|other| *other != value)
                    .chain(written.iter().filter(|_| key == "read"));
                matches!(key, "read" | "write")
                    && wider.into_iter().any(|folder| Path::new(value).starts_with(folder))
            };
            let needed: Vec<&String> = values.iter().filter(|value| !is_covered(value)).collect();
            // A policy file that sets nothing would be refused.
            if !needed.is_empty() || key == "read" {
                write!(f, "{key} = [")?;
                needed
                    .iter()
                    .try_for_each(|value| write!(f, "\n    {},", toml::Value::from(value.as_str())))?;
                writeln!(f, "{}]", if needed.is_empty() { "" } else { "\n" })?;
            }
        }
        for denial in self.0 {
            let target = printable(&denial.target);
            match denial.grant.as_deref().and_then(|grant| grant.split_once(' ')) {
                Some((flag, _)) if KEYS.iter().any(|(known, _)| *known == flag) => {}
                Some((flag, value)) => {
                    writeln!(f, "# {target} needs {flag} {}, which is left to you.", printable(value))?
                }
                None => writeln!(f, "# {target} was refused; {}.", denial.remedy())?,
            }
        }
        Ok(())
    }
}

/// The reverse of [`stockade_sandbox::quoted`].
fn unquoted(argument: &str) -> String {
    let inner = argument.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    inner.map_or(argument.into(), |inner| inner.replace(if cfg!(windows) { "''" } else { r"'\''" }, "'"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DenialKind;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_name_stays_one_path_and_adds_no_key(name in r#"/[a'"\\\n\r\]\[=# \x00-\x1f\x7fé]{0,12}"#) {
            let denial = |grant| Denial { kind: DenialKind::Read, target: name.clone(), grant };
            let denials = [denial(Some(format!("--read {}", stockade_sandbox::quoted(&name)))), denial(None)];
            let table: toml::Table = Suggestion(&denials).to_string().parse().unwrap();
            prop_assert_eq!(table, toml::Table::from_iter([("read".into(), vec![name.as_str()].into())]));
        }
    }
}
