//! What the gateway may ask of this process. The rest goes to the agent, which alone decides what is allowed.

use std::sync::Arc;

use agentws_local::Agent;
use agentws_proto::v1;
use agentws_proto::v1::machine_server::{self, MachineServer};
use agentws_proto::{not_started, relay};
use tokio::io::DuplexStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};
use tower::ServiceExt;

struct Machine {
    agent: Arc<Agent>,
    asked_to_move: CancellationToken,
}

pub async fn serve(stream: DuplexStream, agent: Arc<Agent>, asked_to_move: CancellationToken) {
    let machine = MachineServer::new(Machine { agent: agent.clone(), asked_to_move });
    let answer = |request: relay::Request| {
        let agent = agent.clone();
        let machine = machine.clone();
        async move {
            if request.uri().path().split('/').nth(1) == Some(machine_server::SERVICE_NAME) {
                let Ok(response) = machine.oneshot(request).await;
                return response;
            }
            match agent.client().await {
                Ok(client) => client.forward(request).await,
                Err(error) => not_started(&format!("{error:#}")).into_http(),
            }
        }
    };
    relay::serve(stream, std::future::pending(), answer).await;
}

#[tonic::async_trait]
impl machine_server::Machine for Machine {
    async fn restart_agent(
        &self,
        _: Request<v1::RestartAgentRequest>,
    ) -> Result<Response<v1::RestartAgentResponse>, Status> {
        let agent = self.agent.clone();
        // In a task of its own, so that no second agent starts early if the gateway hangs up.
        tokio::spawn(async move { agent.stop().await }).await.map_err(|error| Status::internal(error.to_string()))?;
        Ok(Response::new(v1::RestartAgentResponse::default()))
    }

    async fn reconnect(&self, _: Request<v1::ReconnectRequest>) -> Result<Response<v1::ReconnectResponse>, Status> {
        self.asked_to_move.cancel();
        Ok(Response::new(v1::ReconnectResponse::default()))
    }
}
