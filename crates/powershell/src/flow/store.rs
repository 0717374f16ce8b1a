//! The flows on disk, in the config folder, which every sandbox has closed.
//!
//! ```text
//! flows/lock                  held by whoever writes
//! flows/flow-NAME.json        the current revision, replaced in one rename
//! flows/flow-NAME.deleted     this sample was deleted
//! flows/flow-NAME.history/N   an earlier revision
//! ```

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use stockade_command::Refusal;
use stockade_policy::Host;

use super::{Flow, FlowSummary, samples};
use crate::{Provenance, invalid};

const VERSION: u32 = 1;
const KEPT_REVISIONS: u32 = 20;
const MAX_BYTES: u64 = 8 << 20;

/// The code of the refusal when another writer came first.
pub(super) const CHANGED: &str = "flowChanged";

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Record {
    version: u32,
    /// Of the flow as it was saved. It shows a change made by anything but the store.
    sha256: String,
    flow: Box<RawValue>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

pub(super) struct Store(PathBuf);

impl Store {
    pub fn of(host: &Host) -> Result<Store, Refusal> {
        let config = host
            .config_file()
            .ok_or_else(|| invalid("there is no config folder to keep flows in; set HOME"))?;
        let folder = config.with_file_name("flows");
        if folder.is_symlink() {
            return Err(failed(&folder)(io::Error::other(
                "it is a link, and may lead to where commands can write",
            )));
        }
        Ok(Store(folder))
    }

    /// The prefix keeps clear of the names that Windows reserves.
    fn path(&self, name: &str, ending: &str) -> Result<PathBuf, Refusal> {
        let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_fit) {
            return Err(invalid(format!(
                "{name:.80?} is not a flow's name; use up to 64 letters, digits, - and _"
            )));
        }
        Ok(self.0.join(format!("flow-{}.{ending}", name.to_ascii_lowercase())))
    }

    fn current(&self, name: &str) -> Result<Option<Flow>, Refusal> {
        let is_deleted = self.path(name, "deleted")?.exists();
        Ok(read(&self.path(name, "json")?, name)?.or_else(|| samples::named(name).filter(|_| !is_deleted)))
    }

    pub fn revision(&self, name: &str, revision: Option<u32>) -> Result<Flow, Refusal> {
        let flow = self.current(name)?.ok_or_else(|| unknown(format!("there is no flow `{name}`")))?;
        let Some(number) = revision.filter(|&number| number != flow.revision) else { return Ok(flow) };
        let earlier = read(&self.path(name, "history")?.join(number.to_string()), name)?;
        earlier.filter(|_| number < flow.revision).ok_or_else(|| {
            unknown(format!("`{name}` is at revision {}, and revision {number} is not kept", flow.revision))
        })
    }

    pub fn list(&self) -> Result<Vec<FlowSummary>, Refusal> {
        let entries =
            absent_is_none(fs::read_dir(&self.0)).map_err(failed(&self.0))?.into_iter().flatten().flatten();
        let stored = entries.filter_map(|entry| {
            Some(entry.file_name().to_str()?.strip_prefix("flow-")?.strip_suffix(".json")?.to_owned())
        });
        let names = stored.chain(samples::all().map(|sample| sample.name.to_ascii_lowercase()));
        let summary = |name: String| {
            // One damaged file must not hide the other flows.
            let damaged = |why: Refusal| Some(Flow::new(&name, &why.message, &[], Provenance::Unknown, ""));
            let Flow { name, description, parameters, provenance, revision, .. } =
                self.current(&name).unwrap_or_else(damaged)?;
            Some(FlowSummary { name, description, parameters, provenance, revision })
        };
        Ok(names.collect::<std::collections::BTreeSet<_>>().into_iter().filter_map(summary).collect())
    }

    /// Refuses unless the flow of this name is `expected`.
    pub fn expect(&self, name: &str, expected: Option<&Flow>) -> Result<(), Refusal> {
        let (code, message) = match (self.current(name)?.as_ref(), expected) {
            (found, expected) if found == expected => return Ok(()),
            (_, None) => {
                ("flowExists", format!("there is a flow `{name}` already; edit it, or choose another name"))
            }
            _ => (CHANGED, format!("the flow `{name}` was changed meanwhile")),
        };
        Err(Refusal { code, message, retryable: false })
    }

    /// Saves `flow` in place of `before`.
    pub fn put(&self, flow: Flow, before: Option<&Flow>) -> Result<Flow, Refusal> {
        let (path, history) = (self.path(&flow.name, "json")?, self.path(&flow.name, "history")?);
        let _lock = self.lock()?;
        self.expect(&flow.name, before)?;
        match before {
            Some(before) => {
                fs::create_dir_all(&history).map_err(failed(&history))?;
                self.write(&history.join(before.revision.to_string()), before)?;
                let _ =
                    fs::remove_file(history.join(before.revision.saturating_sub(KEPT_REVISIONS).to_string()));
            }
            // A crash in `delete` may have left it.
            None => drop(absent_is_none(fs::remove_dir_all(&history)).map_err(failed(&history))?),
        }
        let saved = Some(format!("{:.0}", jiff::Timestamp::now()));
        let flow = Flow { saved, ..flow };
        self.write(&path, &flow).map(|()| flow)
    }

    pub fn delete(&self, name: &str) -> Result<(), Refusal> {
        let [path, history, mark] = ["json", "history", "deleted"].map(|ending| self.path(name, ending));
        let (path, history, mark) = (path?, history?, mark?);
        let _lock = self.lock()?;
        // A file that cannot be read can be deleted all the same.
        if let Ok(None) = self.current(name) {
            return Err(unknown(format!("there is no flow `{name}`")));
        }
        if samples::named(name).is_some() {
            File::create(&mark).map_err(failed(&mark))?;
        }
        absent_is_none(fs::remove_file(&path)).map_err(failed(&path))?;
        absent_is_none(fs::remove_dir_all(&history)).map(drop).map_err(failed(&history))
    }

    fn lock(&self) -> Result<File, Refusal> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        let file = folder.recursive(true).create(&self.0).and_then(|()| File::create(self.0.join("lock")));
        file.and_then(|file| file.lock().map(|()| file)).map_err(failed(&self.0))
    }

    /// Only the lock's holder writes, so one name serves for the draft, and a crash leaves no more than that.
    fn write(&self, path: &Path, flow: &Flow) -> Result<(), Refusal> {
        let write = || {
            let flow = RawValue::from_string(serde_json::to_string_pretty(flow)?.replace('\n', "\n  "))?;
            let record = Record { version: VERSION, sha256: digest(&flow), flow };
            let bytes = serde_json::to_vec_pretty(&record)?;
            if bytes.len() as u64 > MAX_BYTES {
                return Err(io::Error::other("the flow is larger than 8 MiB"));
            }
            let draft = self.0.join("draft");
            let mut file = File::create(&draft)?;
            file.write_all(&bytes).and_then(|()| file.sync_all())?;
            drop(file);
            fs::rename(draft, path)?;
            #[cfg(unix)]
            File::open(path.with_file_name(""))?.sync_all()?;
            Ok(())
        };
        write().map_err(failed(path))
    }
}

/// Of the text, since a fraction need not read back as it was written. Indentation and line ends do not count.
fn digest(flow: &RawValue) -> String {
    let digest = Sha256::digest(flow.get().lines().map(str::trim).collect::<String>());
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn read(path: &Path, name: &str) -> Result<Option<Flow>, Refusal> {
    let Some(file) = absent_is_none(File::open(path)).map_err(failed(path))? else { return Ok(None) };
    let parse = || {
        let mut bytes = Vec::new();
        // An editor may have saved it with a byte order mark.
        encoding_rs_io::DecodeReaderBytes::new(file).take(MAX_BYTES).read_to_end(&mut bytes)?;
        match serde_json::from_slice::<Versioned>(&bytes)?.version {
            VERSION => {
                let Record { sha256, flow, .. } = serde_json::from_slice(&bytes)?;
                Ok((serde_json::from_str::<Flow>(flow.get())?, sha256 == digest(&flow)))
            }
            other => {
                Err(io::Error::other(format!("it has version {other}, and this stockade reads {VERSION}")))
            }
        }
    };
    let (mut flow, is_intact) = parse().map_err(failed(path))?;
    if !is_intact || !flow.name.eq_ignore_ascii_case(name) || path.is_symlink() {
        (flow.name, flow.provenance, flow.origin) = (name.into(), Provenance::Unknown, Provenance::Unknown);
    }
    Ok(Some(flow))
}

fn absent_is_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn unknown(message: String) -> Refusal {
    Refusal { code: "unknownFlow", message, retryable: true }
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Refusal {
    move |error| Refusal {
        code: "storeFailed",
        message: format!("cannot use {}: {error}", path.display()),
        retryable: false,
    }
}
