//! The protocol's side of a call. This is written without rmcp's macros and routers, whose code would
//! make every start of provebox slower.

use std::sync::Arc;
use std::time::Duration;

use provebox::Session;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::arguments::Arguments;
use super::diff::History;
use super::keeper::Keeper;
use super::{Reply, catalog, command, files, text};

pub(super) struct Server {
    keeper: Arc<Keeper>,
    history: History,
    instructions: String,
    tools: Vec<Tool>,
    /// The user's own timeout, which no call may exceed.
    longest: Option<Duration>,
}

impl Server {
    pub(super) fn new(
        keeper: Arc<Keeper>,
        history: History,
        session: &Session,
        longest: Option<Duration>,
    ) -> Self {
        let (instructions, tools) =
            (catalog::instructions(session), catalog::tools(session, longest));
        Server { keeper, history, instructions, tools, longest }
    }

    async fn call(
        &self,
        tool: &str,
        arguments: &Arguments,
        cancelled: impl Future<Output = ()>,
    ) -> Reply {
        // A cancel does not interrupt this step, which would leave a sandbox half made.
        let session = self.keeper.session().await?;
        let mut reply = tokio::select! {
            biased;
            // Dropping a command's future ends its tree. rmcp sends no reply to a cancelled request.
            () = cancelled => return Err("the call was cancelled".to_owned()),
            reply = self.perform(&session, tool, arguments) => reply,
        };
        let (Ok(text) | Err(text)) = &mut reply;
        self.keeper.add_news(&session, text).await;
        reply
    }

    async fn perform(&self, session: &Session, tool: &str, arguments: &Arguments) -> Reply {
        match tool {
            catalog::RUN => command::run(session, arguments, self.longest, &self.history).await,
            catalog::READ_FILE => files::read(session, arguments).await,
            catalog::WRITE_FILE => {
                self.history.around(session, tool, files::write(session, arguments)).await
            }
            catalog::DIFF => self.history.diff(session, arguments).await,
            catalog::LIST_FILES => files::list(session, arguments).await,
            _ => unreachable!("the catalog has no other tool"),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("provebox", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.tools.iter().find(|tool| tool.name == request.name) else {
            let known = self.tools.iter().map(|tool| &*tool.name);
            return Err(ErrorData::invalid_params(
                text::unknown("tool", &request.name, known),
                None,
            ));
        };
        // Bad arguments make a failed call and not a protocol error, so that the model reads why.
        let reply = match Arguments::check(request.arguments.unwrap_or_default(), tool) {
            Ok(arguments) => self.call(&tool.name, &arguments, context.ct.cancelled()).await,
            Err(problem) => Err(problem),
        };
        Ok(CallToolResponse::from(match reply {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        }))
    }
}
