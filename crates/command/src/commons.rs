//! What the commands of one server share.

use std::sync::{Arc, Mutex};

use stockade_policy::Plan;

use crate::Error;
use crate::network::Gateway;

/// A loopback interface for several commands, so that a server which one starts is reachable by the next.
/// Each still has its own tree and its own plan. Only commands with the same network share one.
#[derive(Clone, Default)]
pub struct Commons(Arc<Mutex<Vec<Arc<Gateway>>>>);

impl Commons {
    pub(crate) fn gateway(&self, plan: &Plan) -> Result<Arc<Gateway>, Error> {
        let mut gateways = stockade_sandbox::lock(&self.0);
        if let Some(gateway) = gateways.iter().find(|gateway| gateway.fits(plan)) {
            return Ok(gateway.clone());
        }
        gateways.retain(|gateway| Arc::strong_count(gateway) > 1);
        Ok(gateways.push_mut(Gateway::open(plan, true)?.into()).clone())
    }
}

impl std::fmt::Debug for Commons {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Commons")
    }
}
