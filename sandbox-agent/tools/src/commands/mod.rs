//! Commands, the processes that outlast a call, and terminals. All are jobs of the core.

mod background;
mod exec;
mod interpreters;
mod keys;
mod listing;
mod machine;
mod output;
mod profiles;
mod run;
mod stop;
mod surroundings;
mod terminal;
mod terminal_read;
mod views;

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::Signal;

pub fn register(tools: &mut Toolbox<Context>) {
    tools
        .add::<run::RunCommand>()
        .add::<run::RunCommandAdvanced>()
        .add::<background::StartProcess>()
        .add::<background::StartProcessAdvanced>()
        .add::<output::GetProcessOutput>()
        .add::<output::WaitForProcessOutput>()
        .add::<background::SendProcessInput>()
        .add::<stop::SignalProcess>()
        .add::<stop::StopProcess>()
        .add::<stop::ForgetProcess>()
        .add::<listing::ListProcesses>()
        .add::<listing::CommandHistory>()
        .add::<terminal::TerminalOpen>()
        .add::<terminal::TerminalWrite>()
        .add::<terminal_read::TerminalRead>()
        .add::<terminal::TerminalResize>()
        .add::<terminal::TerminalSignal>()
        .add::<listing::TerminalList>()
        .add::<terminal::TerminalClose>()
        .add::<profiles::EnvironmentProfileSet>()
        .add::<profiles::EnvironmentProfileList>()
        .add::<profiles::EnvironmentProfilePreview>()
        .add::<profiles::EnvironmentProfileDelete>()
        .add::<exec::ExecVps>()
        .add::<interpreters::RunPython>()
        .add::<interpreters::RunNode>()
        .add::<interpreters::ExecutePowershell>()
        .add::<machine::ProcessList>()
        .add::<machine::KillProcess>()
        .add::<machine::PortOwner>()
        .add::<machine::GetSystemInfo>();
    tools.add::<views::ViewJobs>().add::<views::ViewScreen>().add::<views::ViewOutput>();
}

/// To look after processes. A tool that gives one input also has the network, since the program may do anything.
const MANAGES: Needs = Needs::scopes(&[Scope::CommandRun]);
const CONTROLLERS: Callers = Callers::WRITERS.and_console(ConsoleUse::Action(&[Reach::Processes]));
const STARTS: Needs = RUNS.network();

fn signal(name: &str) -> Result<Signal, Failure> {
    name.parse().map_err(|error| failure!(Invalid, "{error}"))
}
