//! The one way into the script lane.

use std::sync::Arc;
use std::time::Instant;

use stockade_command::{Error, Outcome, Refusal, current_host};
use stockade_policy::config::Config;
use stockade_policy::config::powershell::{Grant, Table};
use stockade_policy::{Host, Policy};

use crate::host::{Blueprint, Job, PowerShell};
use crate::pool::Pool;
use crate::request::check_script;
use crate::{Cancel, Provenance, Request, admit, denied};

/// How a door sets the lane up.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only its isolation, state folder and denials count, and the profile and file that they come from.
    pub policy: Policy,
    /// The grants that requests may choose among.
    pub grants: Grants,
    /// Whether to keep hosts ready while the gates are open.
    pub pool: bool,
}

/// The grants that requests may choose among. One that names none gets `powershell.defaultGrant`, if that
/// is among them.
#[derive(Clone, Debug)]
pub enum Grants {
    /// These, as for a server.
    Only(Vec<String>),
    /// All in the config file, for a caller who is the operator.
    Any,
}

impl Default for Grants {
    fn default() -> Grants {
        Grants::Only(Vec::new())
    }
}

/// Runs scripts and keeps flows. Any number of threads may use it at once.
pub struct Lane {
    pub(crate) site: Arc<Site>,
    pool: Option<Pool>,
}

/// What the lane and its pool share.
pub(crate) struct Site {
    pub host: Host,
    pub policy: Policy,
    pub grants: Grants,
}

impl Site {
    /// The name of the grant that a request gets.
    pub fn choose<'a>(&self, table: &'a Table, named: Option<&'a str>) -> Result<Option<&'a str>, Refusal> {
        let Grants::Only(offered) = &self.grants else { return Ok(named.or(table.default_grant.as_deref())) };
        let is_offered = |name: &&str| offered.iter().any(|other| other == name);
        match named {
            Some(name) if !is_offered(&name) => Err(denied(format!(
                "the grant `{name:.80}` is not on offer here (on offer: {}); the operator offers one with --grant",
                if offered.is_empty() { "none".into() } else { offered.join(", ") }
            ))),
            named => Ok(named.or(table.default_grant.as_deref().filter(is_offered))),
        }
    }

    pub fn blueprint(&self, table: &Table, name: Option<&str>) -> Result<Blueprint, Refusal> {
        let nothing = Grant::default();
        let grant = name.map_or(Ok(&nothing), |name| admit::defined(table, name, &self.host))?;
        let planned =
            table.plan(grant, &self.policy, &self.host).map_err(|error| admit::unplanned(name, error))?;
        Ok(Blueprint::new(planned, name, grant))
    }
}

impl Lane {
    /// Refuses to offer a grant that the config file does not define.
    pub fn new(options: Options) -> Result<Lane, Refusal> {
        Lane::on(current_host()?, options)
    }

    pub(crate) fn on(host: Host, Options { policy, grants, pool }: Options) -> Result<Lane, Refusal> {
        if let Grants::Only(names) = &grants
            && !names.is_empty()
        {
            let table = Config::read(&host).map_err(Error::from)?.powershell;
            names.iter().try_for_each(|name| admit::defined(&table, name, &host).map(drop))?;
        }
        let site = Arc::new(Site { host, policy, grants });
        let pool = pool.then(|| Pool::start(site.clone())).transpose()?;
        Ok(Lane { site, pool })
    }

    /// Whether both gates are open now.
    pub fn is_open(&self) -> bool {
        admit::gates(&self.site.host).is_ok()
    }

    /// Runs a script to its end. Its own failure is an outcome; a denial is a refusal, and nothing has run.
    pub fn run(&self, request: &Request, cancel: &Cancel) -> Result<Outcome, Refusal> {
        self.run_with(request, false, cancel)
    }

    /// `quiet` drops warnings and what `Write-Host` writes.
    pub(crate) fn run_with(
        &self,
        request: &Request,
        quiet: bool,
        cancel: &Cancel,
    ) -> Result<Outcome, Refusal> {
        let started = Instant::now();
        let site = &self.site;
        Provenance::stated(request.provenance.as_deref())?;
        let table = admit::gates(&site.host).inspect_err(|_| self.pool.iter().for_each(Pool::review))?;
        let name = site.choose(&table, request.grant.as_deref())?;
        let grant = name.map(|name| admit::defined(&table, name, &site.host)).transpose()?;
        let terms = admit::terms(request, grant)?;
        if let (None, Some(path)) = (grant, request.paths.first()) {
            return Err(admit::lacks("path", &path.to_string_lossy()));
        }
        check_script(&request.script)?;
        let job = Job::new(&request.script, &request.parameters, terms, quiet)?;
        let blueprint = site.blueprint(&table, name)?;
        admit::paths(request, blueprint.plan())?;

        let mut outcome = match &self.pool {
            Some(pool) => pool.run(blueprint, job, cancel),
            None => PowerShell::start(blueprint).and_then(|mut host| {
                let reply = host.run(job, cancel)?;
                host.finish(reply)
            }),
        }?;
        outcome.duration = started.elapsed();
        Ok(outcome)
    }

    /// Ends the waiting hosts and removes their folders, as dropping the lane does. Scripts can still be run.
    pub fn close(&self) {
        self.pool.iter().for_each(Pool::close);
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.close();
    }
}
