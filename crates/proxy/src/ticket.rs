//! Who may use the proxy, and what each was refused.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use stockade_policy::reach::{Reach, Site};
use stockade_sandbox::lock;

use crate::dial::{Route, Upstreams};
use crate::judge::{self, Blocked, Failure};

/// How many different refusals are kept for a run.
const MAX_BLOCKED: usize = 100;

type Record = Arc<Mutex<Vec<Blocked>>>;

/// The rules of a proxy, and the runs that may use it.
pub struct Proxy {
    reach: Reach,
    upstreams: Upstreams,
    /// By password. The map's random keys keep a look-up's time from telling how near a guess was.
    records: Mutex<HashMap<Vec<u8>, Record>>,
}

/// One run's right to use a [`Proxy`], which ends when this is dropped.
pub struct Ticket {
    proxy: Arc<Proxy>,
    password: String,
    record: Record,
}

/// A client that has shown a ticket.
pub(crate) struct Guest<'a> {
    proxy: &'a Proxy,
    record: Record,
}

impl Proxy {
    /// It fails if the operator's own proxy is one that cannot be used.
    pub fn new(reach: &Reach) -> io::Result<Arc<Proxy>> {
        let upstreams = Upstreams::new(&reach.upstream)?;
        Ok(Arc::new(Proxy { reach: reach.clone(), upstreams, records: Mutex::default() }))
    }

    /// Lets one more run in.
    pub fn admit(self: &Arc<Self>) -> io::Result<Ticket> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let (password, record) = (format!("{:032x}", u128::from_le_bytes(random)), Record::default());
        lock(&self.records).insert(password.clone().into(), record.clone());
        Ok(Ticket { proxy: self.clone(), password, record })
    }

    pub(crate) fn guest(&self, password: &[u8]) -> Option<Guest<'_>> {
        Some(Guest { proxy: self, record: lock(&self.records).get(password)?.clone() })
    }
}

impl Ticket {
    /// What the run's proxy variables hold, if the proxy listens at this port.
    pub fn url(&self, port: u16) -> String {
        format!("http://stockade:{}@127.0.0.1:{port}", self.password)
    }

    /// What the run has been refused, each once.
    pub fn blocked(&self) -> Vec<Blocked> {
        lock(&self.record).clone()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.proxy.records).remove(self.password.as_bytes());
    }
}

impl Guest<'_> {
    /// Reads the `HOST[:PORT]` that a client asks for.
    pub fn target(&self, text: &str, usual_port: Option<u16>) -> Result<(Site, u16), Failure> {
        let parsed = Site::with_port(text)
            .and_then(|(site, port)| Ok((site, port.or(usual_port).ok_or("it has no port")?)));
        parsed.map_err(|cause| self.note(Blocked::unreadable(text, &cause).into()))
    }

    /// The way to a site. `is_plain` is for HTTP that is not in a tunnel.
    pub async fn route(&self, site: Site, port: u16, is_plain: bool) -> Result<Route, Failure> {
        let reach = &self.proxy.reach;
        judge::check_site(reach, &site, port).map_err(|blocked| self.note(blocked.into()))?;
        let mut route = self.proxy.upstreams.route(site, port, is_plain).await?;
        let is_indirect = route.is_indirect();
        let checked = judge::check_addresses(reach, &route.site, port, route.addresses, is_indirect);
        route.addresses = checked.map_err(|blocked| self.note(blocked.into()))?;
        Ok(route)
    }

    /// Many sites share one address, and are told apart by the name in the request. So that name must be
    /// allowed too, unless the operator allowed the address as a whole.
    pub fn check_claim(&self, route: &Route, name: &[u8]) -> Result<(), Failure> {
        if let Site::Address(_) = route.site {
            return Ok(());
        }
        let (site, _) = self.target(&String::from_utf8_lossy(name), Some(route.port))?;
        judge::check_site(&self.proxy.reach, &site, route.port).map_err(|blocked| self.note(blocked.into()))
    }

    /// Refuses a stream in which the name cannot be made out.
    pub fn refuse_unchecked(&self, route: &Route) -> Failure {
        self.note(Blocked::unchecked(&route.site, route.port).into())
    }

    /// Keeps a refusal for the run's outcome.
    pub fn note(&self, failure: Failure) -> Failure {
        let mut record = lock(&self.record);
        if let Failure::Blocked(blocked) = &failure
            && record.len() < MAX_BLOCKED
            && !record.contains(blocked)
        {
            record.push(blocked.clone());
        }
        failure
    }
}
