//! `/metrics`. Nothing is kept for it: each scrape reads the engine's own counters.
//!
//! It needs no token, so its labels hold only names from flow files, and nothing from data.

use std::collections::BTreeMap;
use std::fmt;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use super::{ApiError, Workers};
use crate::control::{Instances, LiveEngine, Overview};
use crate::diagram::groups::without_flow;
use crate::engine::{
    Flows, Meter, ProcessorSummary, QueueKind, QueueName, QueueRole, QueueSummary, Summary,
};

type Labels = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
struct Scrape {
    families: Vec<Family>,
    transactions: Vec<(Labels, Meter)>,
}

#[derive(Debug)]
struct Family {
    kind: MetricType,
    name: &'static str,
    help: &'static str,
    samples: Vec<(Labels, f64)>,
}

pub(super) async fn scrape(State(workers): State<Workers>) -> Result<impl IntoResponse, ApiError> {
    let text = workers.run(|live, flows| {
        let mut registry = Registry::with_prefix("flowfile");
        let mut text = String::new();
        registry.register_collector(Box::new(Scrape::of(live, flows)?));
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?))
}

impl Scrape {
    fn of(live: &LiveEngine, flows: &Flows) -> anyhow::Result<Self> {
        let overview = live.overview(flows);
        let summary = flows.summary();
        let mut scrape = Self::default();
        scrape.engine(&summary, &overview);
        scrape.processors(&summary.processors);
        scrape.queues(&summary, &overview, flows);
        if !overview.instances.is_empty() {
            scrape.label_instances(&flows.store().look(Instances::of));
        }
        let (repositories, free) = flows.store().repositories()?;
        let sizes = repositories.iter().map(|(name, it)| (label("repository", name), *it as f64));
        scrape.add(Gauge, "store_bytes", "The size of each part of the store.", sizes);
        scrape.add(Gauge, "disk_free_bytes", "Free space on the store's disk.", one(free as f64));
        Ok(scrape)
    }

    fn add(
        &mut self,
        kind: MetricType,
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.families.push(Family { kind, name, help, samples: samples.into_iter().collect() });
    }

    /// Names the instance of each step and queue that is in one. Prometheus keeps the label
    /// `instance` for the address that it scrapes.
    fn label_instances(&mut self, instances: &Instances) {
        let samples = self.families.iter_mut().flat_map(|it| &mut it.samples).map(|it| &mut it.0);
        for labels in samples.chain(self.transactions.iter_mut().map(|it| &mut it.0)) {
            let instance = match &labels[..] {
                [("flow", flow), ("processor", step), ..] => {
                    instances.of_step(&format!("{flow}/{step}"))
                }
                [_, ("queue", queue), ..] => instances.of_queue(queue),
                _ => None,
            };
            labels.extend(instance.map(|it| ("sub_flow_instance", without_flow(&it).into())));
        }
    }

    fn engine(&mut self, summary: &Summary, overview: &Overview) {
        let version = [(label("version", env!("CARGO_PKG_VERSION")), 1.0)];
        self.add(Gauge, "build_info", "The engine's version.", version);
        let uptime = summary.elapsed.as_secs_f64();
        self.add(Gauge, "uptime_seconds", "How long the engine has run.", one(uptime));
        let reloads = overview.reloads.clone().unwrap_or_default();
        let outcomes = [("applied", reloads.applied), ("rejected", reloads.rejected)];
        let outcomes = outcomes.map(|(name, count)| (label("outcome", name), count as f64));
        self.add(Counter, "reloads", "Changes to flows, by outcome.", outcomes);
        let files = reloads.findings.len() as f64;
        self.add(Gauge, "rejected_files", "Files whose latest version is not running.", one(files));
    }

    fn processors(&mut self, all: &[ProcessorSummary]) {
        let mut each = |kind, name, help, value: fn(&ProcessorSummary) -> u64| {
            self.add(kind, name, help, all.iter().map(|it| (of_processor(it), value(it) as f64)));
        };
        each(Counter, "taken", "FlowFiles taken from connections.", |it| it.taken);
        each(Counter, "expired", "FlowFiles that expired while they waited.", |it| it.expired);
        each(Counter, "dead_letters_made", "Dead letters made.", |it| it.dead_letters);
        each(Counter, "problems", "Problems that stopped no work.", |it| it.problems);
        each(Counter, "rollbacks", "Transactions that failed.", |it| it.meter.rollbacks);
        each(Gauge, "faulted", "1 while an error is retried.", |it| it.fault.is_some().into());
        each(Gauge, "blocked", "1 under back pressure.", |it| it.blocked_by.is_some().into());
        let sent = all.iter().flat_map(|it| {
            let labels = |name| [of_processor(it), label("relationship", name)].concat();
            it.sent.iter().map(move |sent| (labels(&sent.relationship), sent.count as f64))
        });
        self.add(Counter, "sent", "FlowFiles sent to each relationship.", sent);
        self.transactions = all.iter().map(|it| (of_processor(it), it.meter)).collect();
    }

    fn queues(&mut self, summary: &Summary, overview: &Overview, flows: &Flows) {
        // A processor's own queues are added up.
        let mut groups: BTreeMap<Labels, Vec<&QueueSummary>> = BTreeMap::new();
        let mut dead: BTreeMap<_, _> =
            summary.processors.iter().map(|it| (of_processor(it), 0.0)).collect();
        let mut bins = Vec::new();
        for queue in &overview.status.queues {
            let Some(name) = QueueName::parse(&queue.held.name) else { continue };
            let shown = match name.kind {
                QueueKind::Own(_) => QueueName { kind: QueueKind::Own(""), ..name },
                _ => name,
            };
            groups.entry(of_queue(shown, queue.role)).or_default().push(&queue.held);
            bins.extend(queue.open_bins.map(|count| (named(name.flow, name.from), count as f64)));
            if queue.role == QueueRole::DeadLetters {
                dead.insert(named(name.flow, name.from), queue.held.count as f64);
            }
        }
        self.add(Gauge, "dead_letters", "Dead letters that the store holds.", dead);
        self.add(Gauge, "open_bins", "The open bins of a merge.", bins);
        let mut each = |name, help, value: fn(&QueueSummary) -> u64| {
            let sum = |all: &[&QueueSummary]| all.iter().map(|it| value(it)).sum::<u64>() as f64;
            let samples = groups.iter().map(|(labels, all)| (labels.clone(), sum(all)));
            self.add(Gauge, name, help, samples);
        };
        each("queue_flowfiles", "FlowFiles in a queue.", |it| it.count);
        each("queue_bytes", "The size of a queue's content.", |it| it.bytes);
        each("queue_swapped_flowfiles", "FlowFiles in swap files.", |it| it.swapped);
        each("queue_damaged_flowfiles", "FlowFiles in damaged swap files.", |it| it.set_aside);

        let now = jiff::Timestamp::now().as_millisecond();
        let ages: Vec<_> = flows.store().look(|memory| {
            let mut ages = BTreeMap::new();
            for queue in memory.statuses() {
                if let Some(first) = memory.first_resident(&queue.name) {
                    let age = ages.entry(QueueName::shown(&queue.name)).or_insert(0);
                    *age = (now - first.entry_date).max(*age);
                }
            }
            let age = |it: &&QueueSummary| ages.get(&it.name).copied();
            let oldest = |all: &[&QueueSummary]| all.iter().filter_map(age).fold(0, i64::max);
            groups.iter().map(|(labels, all)| (labels.clone(), oldest(all) as f64 / 1e3)).collect()
        });
        let help = "The age of a queue's first FlowFile in memory.";
        self.add(Gauge, "queue_age_seconds", help, ages);

        let running = flows.all();
        let limits = running.iter().flat_map(|flow| flow.connections()).filter_map(|it| {
            Some((of_queue(QueueName::parse(&it.queue)?, QueueRole::Connection), it.back_pressure?))
        });
        let (counts, sizes): (Vec<_>, Vec<_>) = limits
            .map(|(at, it)| ((at.clone(), it.count.get() as f64), (at, it.size.bytes() as f64)))
            .unzip();
        let help = "The count at which back pressure starts.";
        self.add(Gauge, "queue_limit_flowfiles", help, counts);
        self.add(Gauge, "queue_limit_bytes", "The size at which back pressure starts.", sizes);
    }
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        for Family { kind, name, help, samples } in &self.families {
            let mut family = out.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in samples {
                let mut sample = family.encode_family(labels)?;
                match kind {
                    Counter => sample.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    _ => sample.encode_gauge(value)?,
                }
            }
        }
        let help = "How long the transactions that moved FlowFiles took.";
        let mut family = out.encode_descriptor("transaction_seconds", help, None, Histogram)?;
        for (labels, it) in &self.transactions {
            let sum = it.busy.as_secs_f64();
            let mut sample = family.encode_family(labels)?;
            sample.encode_histogram::<NoLabelSet>(sum, it.transactions(), &it.buckets(), None)?;
        }
        Ok(())
    }
}

fn one(value: f64) -> [(Labels, f64); 1] {
    [(Vec::new(), value)]
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.into())]
}

fn named(flow: &str, processor: &str) -> Labels {
    vec![("flow", flow.into()), ("processor", processor.into())]
}

fn of_processor(it: &ProcessorSummary) -> Labels {
    named(&it.flow, &it.name)
}

fn of_queue(name: QueueName, role: QueueRole) -> Labels {
    let role = serde_json::json!(role).as_str().unwrap_or_default().into();
    vec![("flow", name.flow.into()), ("queue", name.to_string()), ("role", role)]
}
