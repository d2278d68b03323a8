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

use agentws_proto::tool::{Callers, Effect, Profile, Reach, Scope, Spec, Subject, Toolbox};
use agentws_sandbox_core::Context;
pub(crate) use run::run as run_to_report;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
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

/// A tool that starts a program of the caller's choice.
const fn starts(
    name: &'static str,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec {
        scopes: &[Scope::WorkspaceRead, Scope::CommandRun],
        starts_programs: true,
        ..drives(name, profiles, callers, subject)
    }
}

/// A tool that gives input to a running program, which may then do anything.
const fn drives(
    name: &'static str,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec { open_world: true, ..manages(name, Effect::Destructive, profiles, callers, subject) }
}

/// A tool that looks after processes, and runs nothing itself.
const fn manages(
    name: &'static str,
    effect: Effect,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec {
        name,
        scopes: &[Scope::CommandRun],
        effect,
        open_world: false,
        starts_programs: false,
        profiles,
        callers,
        reach: Reach::Itself,
        subject,
    }
}
