//! One connection, as `rmcp` drives it.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use crate::consent::{Grants, Person, Questions};
use crate::reply::{Reply, Stop};
use crate::{Door, tools};

#[derive(Clone)]
pub struct Connection {
    pub door: Arc<Door>,
    pub grants: Arc<Grants>,
    pub questions: Arc<Questions>,
    /// Whether it stands for all the clients that have no session.
    pub is_shared: bool,
}

impl Connection {
    pub fn new(door: Arc<Door>) -> Connection {
        Connection { door, grants: Arc::default(), questions: Arc::default(), is_shared: false }
    }

    /// How long a grant "for this connection" lasts. The shared one ends only with the server.
    pub fn longest_grant(&self) -> Option<Duration> {
        self.is_shared.then_some(Duration::from_secs(3600))
    }

    /// Logs a denial of the door's own. The core has logged those that came from it.
    fn record(&self, tool: &str, arguments: &JsonObject, error: &Value) -> Result<(), Stop> {
        if error["category"] == "permission" && error["details"]["refusal"].is_null() {
            let (code, permission) = (&error["code"], &error["details"]["permission"]);
            let (command, name) = (arguments.get("cmd"), arguments.get("name"));
            let fields = json!({ "tool": tool, "command": command, "name": name, "code": code, "permission": permission });
            self.door.core.record("withheld", fields, arguments)?;
        }
        Ok(())
    }
}

impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new("stockade", env!("CARGO_PKG_VERSION"));
        info.instructions = Some(format!(
            "Everything here runs in an operating-system sandbox whose workspace is {}. Unless the user has \
             granted more, nothing outside it can be changed, the user's other files cannot be read, and there \
             is no network. Do not try to work around a denial: call request_permissions, or tell the user.",
            self.door.workspace.display()
        ));
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list(&self.door)))
    }

    async fn call_tool(
        &self,
        mut call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = call.arguments.take().unwrap_or_default();
        let person = Person { connection: self, context: &context, call: &call, arguments: &arguments };
        let answer = async {
            let _task = self.door.task()?;
            let reply = tools::call(&call.name, &arguments, &person).await;
            if let Err(Stop::Failed(failure)) = &reply {
                self.record(&call.name, &arguments, &failure.fields["error"])?;
            }
            reply
        };
        tokio::select! {
            biased;
            () = context.ct.cancelled() => Err(ErrorData::invalid_request("the call was cancelled", None)),
            reply = answer => Reply::respond(reply),
        }
    }
}
