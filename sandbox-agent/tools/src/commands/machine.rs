//! The machine and all of its processes: `process_list`, `kill_process`, `port_owner` and `get_system_info`.

use std::env::consts;

use agentws_sandbox_core::os;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::STOP_GRACE;

use super::MANAGES;

const MAX_COMMAND_CHARS: usize = 300;

fn short_command(process: &os::ProcessEntry, context: &Context) -> String {
    let command = context.secrets().conceal(process.command.clone());
    command.chars().take(MAX_COMMAND_CHARS).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

fn cannot_look(error: std::io::Error) -> Failure {
    failure!("Cannot look at the processes: {error}.")
}

/// List every process of the machine: pid, parent, memory, the `process_id` that it descends from, and command.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ProcessList {}

impl Tool<Context> for ProcessList {
    const SPEC: Spec = MANAGES.tool("process_list", ReadOnly, Callers::WRITERS, &[]).profiles(&[Semantic]);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        context
            .blocking(|context| {
                let rows = os::process_table().map_err(cannot_look)?.map(|process| {
                    let job = process.job_id.as_deref().unwrap_or("-");
                    let command = short_command(&process, context);
                    format!("{} {} {} {job} {command}\n", process.pid, process.parent, process.memory_bytes / 1024)
                });
                Ok(Output::Text(format!("PID PPID RSS_KIB PROCESS_ID COMMAND\n{}", rows.collect::<String>())))
            })
            .await
    }
}

/// End a process and its descendants by pid: TERM, then KILL after two seconds. It refuses the workspace's agent.
#[derive(Deserialize, JsonSchema)]
pub(super) struct KillProcess {
    /// From process_list.
    #[schemars(range(min = 1))]
    pid: u32,
}

impl Tool<Context> for KillProcess {
    const SPEC: Spec = MANAGES.tool("kill_process", Destructive, Callers::WRITERS, &[]).profiles(&[Semantic]);

    async fn run(self, context: &Context) -> Outcome {
        let pid = self.pid;
        let end = move |_: &Context| {
            let mut tree =
                os::Tree::of_process(pid).map_err(|error| failure!("Cannot kill process {pid}: {error}."))?;
            tree.end(STOP_GRACE);
            if tree.is_alive() {
                bail!("Cannot kill process {pid}: it, or a child of it, has outlasted KILL.");
            }
            Output::record(json!({"ok": true, "pid": pid}))
        };
        context.blocking(end).await
    }
}

/// Find which processes listen on a TCP or UDP port. `listeners` is empty if the port is free.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PortOwner {
    /// The port.
    #[schemars(range(min = 1))]
    port: u16,
}

impl Tool<Context> for PortOwner {
    const SPEC: Spec = MANAGES.tool("port_owner", ReadOnly, Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        context
            .blocking(move |context| {
                let listeners = os::listeners(self.port).map_err(cannot_look)?.into_iter().map(|listener| {
                    let owner = listener.owner.as_ref();
                    json!({
                        "protocol": listener.protocol,
                        "address": listener.address,
                        "pid": owner.map(|owner| owner.pid),
                        "command": owner.map(|owner| short_command(owner, context)),
                        "process_id": owner.and_then(|owner| owner.job_id.as_ref()),
                    })
                });
                Output::record(json!({"port": self.port, "listeners": listeners.collect::<Vec<_>>()}))
            })
            .await
    }
}

/// The machine's name, system, architecture and usable processors, the project's folder, and whether you may run
/// programs.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetSystemInfo {}

impl Tool<Context> for GetSystemInfo {
    const SPEC: Spec = READS.tool("get_system_info", ReadOnly, Callers::WRITERS, &[]).profiles(&[Semantic]);

    async fn run(self, context: &Context) -> Outcome {
        Output::record(json!({
            "hostname": os::hostname(),
            "platform": consts::OS,
            "arch": consts::ARCH,
            "release": os::kernel_release(),
            "cpus": std::thread::available_parallelism().ok(),
            "workspace": context.resolve_folder(None)?.path().to_string_lossy(),
            "commandExecutionEnabled": context.caller().granted().contains(Scope::CommandRun),
        }))
    }
}
