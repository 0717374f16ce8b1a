//! Starts a program, through the command lane.

use std::ffi::OsStr;
use std::path::{Path, PathBuf, is_separator};

use serde_json::json;
use stockade_command::{Command, Stdio};
use stockade_policy::Access;

use crate::Answer;
use crate::context::Context;
use crate::disk::{Last, mode_of};
use crate::error::{Error, Result};
use crate::parameters::{given, parameters};
use crate::registry::Perform;

/// The id of a program that was over before its id was asked for. No system gives it to a process.
const ENDED: u32 = i32::MAX as u32;

parameters! {
    pub struct StartProcess {
        /// The program. A bare name is looked for on `PATH` first.
        path: String,
        /// Its arguments, parted by spaces. Quotes keep one together, and nothing is expanded.
        arguments: Option<String>,
    }
}

impl Perform for StartProcess {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let arguments = split(given(&self.arguments).unwrap_or_default())?;
        let mut command = Command::new(self.program(context)?);
        command.args(arguments).under(context.plan.clone()).detach();
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(commons) = &context.lane.commons {
            command.share(commons);
        }
        let mut child = command.spawn()?;
        let id = child.id()?.unwrap_or(ENDED);
        context.lane.started.adopt(child, id)?;
        Ok(Answer::of(json!({ "id": id })))
    }
}

impl StartProcess {
    /// Nobody will see the program's own status, so one that cannot start is refused here. The sandbox
    /// does not depend on this.
    fn program(&self, context: &Context) -> Result<PathBuf> {
        let variable = |name: &str| context.plan.env.get(OsStr::new(name)).cloned().unwrap_or_default();
        let runnable = |path: &Path| {
            let place = context.locate(path, Last::Follow, Access::Read)?;
            let found = place.metadata()?;
            match found.is_file() && mode_of(&found).is_none_or(|mode| mode & 0o111 != 0) {
                true if path.starts_with("~") => Ok(place.path()),
                // Some programs go by the name of the link that they are started through.
                true => Ok(context.plan.cwd.join(path)),
                false => Err(Error::Failed(format!("{} is not an executable file", self.path))),
            }
        };
        let folders = (!self.path.contains(is_separator)).then(|| variable("PATH"));
        let paths = folders.iter().flat_map(std::env::split_paths).map(|folder| folder.join(&self.path));
        let endings =
            if cfg!(windows) { variable("PATHEXT").to_string_lossy().into_owned() } else { String::new() };
        for path in paths.chain([PathBuf::from(&self.path)]) {
            let mut endings = endings.split(';').map(|ending| ending.trim_start_matches('.'));
            if let Some(program) =
                endings.find_map(|ending| runnable(&path.with_added_extension(ending)).ok())
            {
                return Ok(program);
            }
            if let Some(program) = path.extension().and_then(|_| runnable(&path).ok()) {
                return Ok(program);
            }
        }
        runnable(self.path.as_ref()).map_err(|error| match error {
            Error::Missing(_) => Error::Missing(format!("the program {}", self.path)),
            other => other,
        })
    }
}

/// A backslash stands for itself, as Windows paths need, except before a double quote.
fn split(text: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\0' => return Err(Error::Invalid("arguments: they cannot hold a NUL".into())),
            '\\' if quote != Some('\'') && chars.next_if_eq(&'"').is_some() => {
                word.get_or_insert_default().push('"')
            }
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && c.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    match quote {
        Some(quote) => Err(Error::Invalid(format!("arguments: a {quote} is never closed"))),
        None => Ok(words.into_iter().chain(word).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn nothing_is_expanded() {
        let words = split(r#" a  "b c" '' C:\x\y "say \"hi\"" $HOME;*#"#).unwrap();
        assert_eq!(words, ["a", "b c", "", r"C:\x\y", r#"say "hi""#, "$HOME;*#"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_words_can_be_written(words in prop::collection::vec("[a \"'\\\\$\n]{0,5}", 0..4)) {
            let quoted: Vec<_> = words.iter().map(|word| format!("'{}'", word.replace('\'', r#"'"'"'"#))).collect();
            prop_assert_eq!(split(&quoted.join(" ")).unwrap(), words);
        }
    }
}
