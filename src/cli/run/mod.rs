//! `flowfile run`.

mod closing;
mod console;
mod listen;
mod log;
mod settings;

use std::path::PathBuf;
use std::sync::Arc;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::console::Console;
use super::Exit;
use super::flows::{self, Parameters};
use crate::control::{LiveEngine, Reloader, Socket, Sources};
use crate::engine::{Engine, Handle};
use crate::flow::Mode;
use crate::processor::Registry;

/// Check flows, then run them and reload them as they change
///
/// Ctrl-C or SIGTERM stops the engine cleanly. The next run resumes the work, even after a crash.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Flow files, or folders of them
    #[arg(required = true, value_name = "FLOW")]
    flows: Vec<PathBuf>,
    #[command(flatten)]
    parameters: Parameters,
    /// Do not reload a flow when its file changes. SIGHUP still reloads
    #[arg(long)]
    no_watch: bool,
    #[command(flatten)]
    engine: settings::EngineArgs,
    #[command(flatten)]
    listen: listen::ListenArgs,
    #[command(flatten)]
    log: log::LogArgs,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    let console = Console::start(&args.log);
    let is_json = args.log.is_json();
    match run_flows(args, registry, &console) {
        // A log collector expects only JSON lines.
        Err(error) if is_json => {
            tracing::error!("{error:#}");
            Ok(Exit::of_error(&error))
        }
        other => other,
    }
}

fn run_flows(args: Args, registry: &Registry, console: &Console) -> anyhow::Result<Exit> {
    let show = if args.log.is_json() { flows::log_findings } else { flows::print_findings };
    let flows = flows::runnable(&args.flows, &args.parameters, registry, show)?;
    let settings = args.engine.settings();
    let listening = if settings.once { None } else { args.listen.bind()? };
    // Registered before the store is opened, so that a signal during recovery is a clean stop too.
    let signals = Signals::new([SIGINT, SIGTERM])?;
    if !settings.once {
        signals.add_signal(SIGHUP)?;
    }
    let names = flows.iter().map(|flow| flow.name()).collect::<Vec<_>>().join(", ");
    let engine = Engine::open(flows, &settings)?;
    engine.mark_aborts()?;
    let live = Arc::new(LiveEngine { engine: engine.handle(), reloads: Default::default() });
    // A full disk has no room for a socket, and must not keep the engine from draining it.
    let socket = Socket::serve(&settings.data_dir, live.clone()).inspect_err(|error| {
        tracing::warn!(
            "cannot create the control socket, so `queue` and `state` are read-only: {error}"
        );
    });
    if let Some(listening) = listening {
        listening.serve(live.clone())?;
    }
    let mut reloader = None;
    if !settings.once {
        let options = args.parameters.options(Mode::Run)?;
        let sources = Sources { arguments: args.flows, options, registry: registry.clone() };
        reloader = Some(Reloader::start(live, sources, !args.no_watch)?);
        tracing::info!("running {names}; Ctrl-C stops");
    }
    let handle = engine.handle();
    std::thread::spawn(move || handle_signals(signals, &handle, reloader.as_ref()));
    console.show_progress(engine.handle());
    let summary = engine.run();
    drop(socket);
    console.finish();
    Ok(closing::write(&mut std::io::stdout().lock(), &summary?, &settings)?)
}

fn handle_signals(mut signals: Signals, engine: &Handle, reloader: Option<&Reloader>) {
    let mut is_stopping = false;
    for signal in signals.forever() {
        if signal == SIGHUP {
            reloader.into_iter().for_each(Reloader::reload);
        } else if std::mem::replace(&mut is_stopping, true) {
            drop(signal_hook::low_level::emulate_default_handler(signal));
        } else {
            tracing::info!("stopping; a second signal ends the process at once, and loses nothing");
            engine.stop();
        }
    }
}
