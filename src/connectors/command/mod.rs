//! Runs each FlowFile through another program.

mod exchange;
mod line;

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::exchange::Exchange;
use self::line::CommandLine;
use crate::connectors::common::child::{
    ProcessGroup, Secrets, StderrTail, Watchdog, bad_variables, inherit,
};
use crate::flow::words::quoted;
use crate::flow::{
    Argument, Code, Diagnostic, Duration, FlowPath, Name, Secret, Size, Template, defaults,
};
use crate::model::AttrType;
use crate::processor::changes::MAX_ATTRIBUTE_BYTES;
use crate::processor::{
    Batch, BatchSize, Config, Effect, Error, Gives, Item, Processor, Relationship, Remote, Result,
    Route, Setup, Spec,
};

const ORIGINAL: Route = Route(1);
const FAILURE: Route = Route(2);
const STATUS: &str = "execution.status";
const STDERR: &str = "execution.error";

/// Runs a program for each FlowFile. The content is the program's input, and its output is the new content.
///
/// No shell is involved, so an attribute's text always stays one argument. If that text could start
/// with `-`, put `--` before the argument. Input and output are streamed. The last 1 KiB of standard
/// error goes into `execution.error`, or into the error message if the command fails. `original` gets
/// the input, whatever the exit status.
///
/// `concurrency` sets how many commands run at once. When a command ends or times out, or the engine
/// ends in any way, the command's whole process group is killed. That needs `/bin/sh`. After a crash,
/// a command may run again for the same FlowFile. A command inherits only `PATH`, `HOME`, `LANG`,
/// `LC_ALL`, `TZ` and `TMPDIR` from the engine's environment. A flow test runs no command, and takes
/// the output from `mock`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExecuteCommand {
    /// The program and then its arguments. The program is fixed: a path, or a name to look for in `PATH`.
    #[schemars(with = "Vec<Template>")]
    command: CommandLine,
    /// The working directory. The default is the folder of the flow's file.
    directory: Option<FlowPath>,
    /// Environment variables to set.
    #[serde(default)]
    #[schemars(with = "IndexMap<Name, Template>")]
    env: IndexMap<Name, Argument>,
    /// Environment variables that are secrets. Their values are masked in `execution.error` and in error messages.
    #[serde(default)]
    secret_env: IndexMap<Name, Secret>,
    /// Keep the content as it is, and discard the output.
    #[serde(default)]
    keep_content: bool,
    /// Keep the content as it is, and put the output in this attribute.
    into: Option<Name>,
    /// Whether the program gets the content as its input.
    #[serde(default = "defaults::yes")]
    stdin: bool,
    /// The exit statuses that count as success.
    #[serde(default = "default_statuses")]
    success_statuses: BTreeSet<u8>,
    /// The exit statuses that mean a transient error, which the engine retries as `retry` says.
    #[serde(default)]
    retry_statuses: BTreeSet<u8>,
    /// A command that takes longer is killed, and the FlowFile goes to `failure`.
    #[serde(default = "defaults::seconds::<300>")]
    timeout: Duration,
    /// A command whose output grows past this size is killed, and the FlowFile goes to `failure`.
    max_size: Option<Size>,
}

fn default_statuses() -> BTreeSet<u8> {
    [0].into()
}

impl Config for ExecuteCommand {
    const TYPE: &str = "ExecuteCommand";
    const EXAMPLE: &str = r#"
command: [grep, -F, --, "${filename}"]
success_statuses: [0, 1]
timeout: 30s
"#;

    fn describe(&self) -> Spec {
        let keeps_content = self.keep_content || self.into.is_some();
        let success = Relationship::success()
            .sets(STATUS, AttrType::Int)
            .sets(STDERR, AttrType::String)
            .with(self.into.iter().map(|name| Effect::Set(name.clone(), AttrType::String)))
            .gives(if keeps_content { Gives::Same } else { Gives::Unknown });
        let original = Relationship::original()
            .with([Effect::MaySet(STATUS.into(), AttrType::Int)])
            .with([Effect::MaySet(STDERR.into(), AttrType::String)]);
        let mut spec = Spec::transform([success, original]).calls_out();
        spec.relationships[FAILURE.0].effects.push(Effect::MaySet(STATUS.into(), AttrType::Int));
        spec.evaluates(self.command.arguments.iter().chain(self.env.values().map(|it| &it.0)))
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Runner { config: self, watchdog: None }.into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let names = bad_variables(self.env.keys().chain(self.secret_env.keys()));
        let statuses = self.success_statuses.intersection(&self.retry_statuses).map(|status| {
            let message = format!("status {status} cannot mean both success and a transient error");
            Diagnostic::error(Code::BadValue, message)
        });
        names.chain(statuses).collect()
    }
}

impl ExecuteCommand {
    fn directory(&self) -> &std::path::Path {
        self.directory.as_deref().unwrap_or(&self.command.program.folder)
    }

    fn command_for(&self, item: &Item) -> Result<Command> {
        let mut command = Command::new(self.command.program.locate()?);
        let context = item.context();
        for argument in &self.command.arguments {
            command.arg(&*argument.eval(&context)?);
        }
        inherit(command.current_dir(self.directory()), &[]);
        for (name, value) in &self.env {
            command.env(name.as_str(), &*value.eval(&context)?);
        }
        command.envs(self.secret_env.iter().map(|(name, value)| (name.as_str(), value.expose())));
        let wants_output = !self.keep_content || self.into.is_some();
        let output = if wants_output { Stdio::piped() } else { Stdio::null() };
        command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::piped());
        Ok(command)
    }
}

struct Runner {
    config: Arc<ExecuteCommand>,
    /// It is started with the first command.
    watchdog: Option<Watchdog>,
}

impl Remote for Runner {
    /// A crash repeats only the commands that were running.
    const BATCH: BatchSize = BatchSize::One;

    fn open(&mut self) -> Result<()> {
        self.config.command.program.locate()?;
        let folder = self.config.directory();
        if !folder.is_dir() {
            return Err(Error::TryAgain(format!("there is no folder `{}`", folder.display())));
        }
        Ok(())
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        batch.each(|item| self.execute(item))
    }
}

impl Runner {
    fn execute(&mut self, item: &mut Item) -> Result<Route> {
        let config = &*self.config;
        let watchdog = match &mut self.watchdog {
            Some(watchdog) => watchdog,
            none => none.insert(Watchdog::start()?),
        };
        let mut group = ProcessGroup::spawn(config.command_for(item)?, watchdog)?;
        group.child.stdin.take_if(|_| !config.stdin);
        let mut tail = StderrTail::new(Secrets::new(config.secret_env.values()));
        let mut content = item.writer();
        let mut text = Vec::new();
        let (output, limit): (&mut dyn Write, _) = match config.into {
            Some(_) => (&mut text, Some(Size(MAX_ATTRIBUTE_BYTES as u64))),
            None => (&mut content, None),
        };
        let max_size = config.max_size.into_iter().chain(limit).min();
        let exchange = Exchange { output, tail: &mut tail, timeout: config.timeout, max_size };
        let cut_off = exchange.run(item, &mut group)?;
        let status = group.end()?;
        let stderr = tail.take();
        let reason = |what: String| {
            let colon = if stderr.is_empty() { "" } else { ": " };
            format!("{} {what}{colon}{stderr}", quoted(&config.command.program.name))
        };
        let code = match (cut_off, status.code()) {
            (Some(why), _) => return Err(Error::BadData(reason(why))),
            (None, Some(code)) => code as u8,
            (None, None) => {
                let signal = status.signal().unwrap_or_default();
                return Err(Error::BadData(reason(format!("was killed by signal {signal}"))));
            }
        };
        item.set(STATUS, &code.to_string());
        if !config.success_statuses.contains(&code) {
            let reason = reason(format!("exited with status {code}"));
            if config.retry_statuses.contains(&code) {
                return Err(Error::TryAgain(reason));
            }
            pass_original(item)?;
            item.blame(&reason);
            return Ok(FAILURE);
        }
        item.set(STDERR, &stderr);
        pass_original(item)?;
        if let Some(name) = &config.into {
            item.set(name, &String::from_utf8_lossy(&text));
        } else if !config.keep_content {
            let content = item.finish(content)?;
            item.set_content(content);
        }
        Ok(Route::SUCCESS)
    }
}

fn pass_original(item: &mut Item) -> Result<()> {
    if item.drops(ORIGINAL) { Ok(()) } else { item.emit_clone(ORIGINAL) }
}
