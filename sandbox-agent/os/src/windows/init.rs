//! Running under the service manager.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::windows::io::IntoRawHandle;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::sync::Notify;
use windows_service::service::{
    ServiceControl, ServiceControlAccept, ServiceExitCode, ServiceState, ServiceStatus, ServiceType,
};
use windows_service::service_control_handler::{self, ServiceControlHandlerResult};
use windows_service::{define_windows_service, service_dispatcher};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};

/// The manager ignores it for a service that has a process to itself.
const SERVICE_NAME: &str = "agentws";

pub(super) static SERVICE_STOP: Notify = Notify::const_new();
static MAIN: OnceLock<fn() -> ExitCode> = OnceLock::new();

define_windows_service!(service_entry, serve);

/// Nothing here inherits orphans.
pub fn become_init_if_first() -> io::Result<Option<ExitCode>> {
    Ok(None)
}

/// Runs `main`, as a service if the service manager started this process.
pub fn run_as_service_if_asked(main: fn() -> ExitCode) -> ExitCode {
    MAIN.get_or_init(|| main);
    // It fails in any other process.
    service_dispatcher::start(SERVICE_NAME, service_entry).map_or_else(|_| main(), |()| ExitCode::SUCCESS)
}

/// The first argument is the name under which the service was created.
fn serve(arguments: Vec<OsString>) {
    print_to_log(arguments.into_iter().next().unwrap_or(SERVICE_NAME.into())).ok();
    let on_control = |control| match control {
        ServiceControl::Stop | ServiceControl::Shutdown => {
            SERVICE_STOP.notify_one();
            ServiceControlHandlerResult::NoError
        }
        ServiceControl::Interrogate => ServiceControlHandlerResult::NoError,
        _ => ServiceControlHandlerResult::NotImplemented,
    };
    let (Some(main), Ok(manager)) = (MAIN.get(), service_control_handler::register(SERVICE_NAME, on_control)) else {
        return;
    };
    let report = |current_state, controls_accepted, exit_code| {
        let status = ServiceStatus {
            service_type: ServiceType::OWN_PROCESS,
            current_state,
            controls_accepted,
            exit_code,
            checkpoint: 0,
            wait_hint: Duration::ZERO,
            process_id: None,
        };
        manager.set_service_status(status).ok();
    };
    report(
        ServiceState::Running,
        ServiceControlAccept::STOP | ServiceControlAccept::SHUTDOWN,
        ServiceExitCode::NO_ERROR,
    );
    let ended =
        if main() == ExitCode::SUCCESS { ServiceExitCode::NO_ERROR } else { ServiceExitCode::ServiceSpecific(1) };
    report(ServiceState::Stopped, ServiceControlAccept::empty(), ended);
}

/// A service has no console. The file starts anew with each run.
fn print_to_log(mut service: OsString) -> io::Result<()> {
    let folder = PathBuf::from(std::env::var_os("LOCALAPPDATA").ok_or(io::ErrorKind::NotFound)?).join("agentws");
    fs::create_dir_all(&folder)?;
    service.push(".log");
    let log = File::create(folder.join(service))?.into_raw_handle();
    // SAFETY: the handle is never closed.
    [STD_OUTPUT_HANDLE, STD_ERROR_HANDLE]
        .into_iter()
        .try_for_each(|stream| super::check(unsafe { SetStdHandle(stream, log) }))
}
