//! From what the operator has found to a probe's verdict.

use std::collections::HashMap;
use std::time::Duration;

use shturval_cel::{CelValue, Evaluator, Failure, convert};
use shturval_plugin_sdk::checks::{Status, Verdict};
use shturval_plugin_sdk::probing::{Certificate, HttpResponse, Observation};
use shturval_plugin_sdk::{Result, Value, serde_json};

use crate::expressions::RESPONSE;
use crate::prometheus::{self, Sample};
use crate::reply::describe;
use crate::settings::{Kind, Objects, Probe};

const VALID_FOR_TWO_WEEKS: &str = "notAfter - now > duration('336h')";
/// The years 1970 and 2200. A certificate may last until 9999, but a CEL duration holds only 292 years.
const EARLIEST: i64 = 0;
const LATEST: i64 = 7_258_118_400;
/// How many objects a message names.
const MAX_NAMED: usize = 3;

pub fn verdict(probe: &Probe, observation: Observation) -> Result<Verdict> {
    let default = matches!(probe.kind, Kind::Certificate { .. }).then_some(VALID_FOR_TWO_WEEKS);
    let sources = [probe.healthy.as_deref().or(default), probe.message.as_deref()];
    let mut judge = Judge { probe, evaluator: Evaluator::for_sources(sources.into_iter().flatten())? };
    Ok(match (&probe.kind, observation) {
        // That Prometheus is down says nothing about the service.
        (Kind::Prometheus(_), Observation::Failed(failure)) => Verdict::new(Status::Unknown, failure.message()),
        (_, Observation::Failed(failure)) => failure.into(),
        (Kind::Prometheus(_), Observation::Http(response)) => judge.query(&response),
        (_, Observation::Http(response)) => judge.response(&response),
        (_, Observation::Certificate(certificate)) => judge.certificate(certificate),
        (Kind::Objects(query), Observation::Objects(objects)) => judge.objects(query, objects)?,
        _ => judge.conclude(judge.test("true"), "the connection was accepted".into()),
    })
}

struct Judge<'a> {
    probe: &'a Probe,
    evaluator: Evaluator,
}

impl Judge<'_> {
    fn response(&mut self, response: &HttpResponse) -> Verdict {
        let headers = response.headers.iter().map(|(name, value)| (name.clone(), CelValue::from(value.as_str())));
        let mut fields = HashMap::from([
            ("status", i64::from(response.status).into()),
            ("headers", headers.collect::<HashMap<_, _>>().into()),
            ("body", String::from_utf8_lossy(&response.body).into_owned().into()),
            ("duration", shturval_cel::duration(Duration::from_micros(response.duration_us))),
        ]);
        let json = serde_json::from_slice(response.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&response.body));
        fields.extend(json.as_ref().ok().map(|json| ("json", convert(json))));
        self.evaluator.set(RESPONSE, fields);
        let outcome = match (self.test(if response.is_success() { "true" } else { "false" }), json) {
            // An error page rarely has the fields that the expression wants, and must not pass for "no telling".
            (Err(_), _) if !response.is_success() => Ok(false),
            (Err(Failure::Absent(field)), Err(error)) if field == "json" => {
                Err(Failure::Other(format!("the body is not JSON: {error}")))
            }
            (outcome, _) => outcome,
        };
        self.conclude(outcome, describe(response.status))
    }

    fn query(&mut self, response: &HttpResponse) -> Verdict {
        let answer = match prometheus::read(response) {
            Ok(answer) => answer,
            Err(cause) => return Verdict::new(Status::Unknown, cause),
        };
        let program = match self.evaluator.compile(self.probe.healthy.as_deref().unwrap_or_default()) {
            Ok(program) => program,
            Err(cause) => return Verdict::new(Status::Unknown, cause),
        };
        // A series that is bad settles it, even if the expression fails on another.
        let mut doubt = None;
        for sample in &answer.samples {
            self.show(sample);
            match self.evaluator.test(&program) {
                Ok(true) => {}
                Ok(false) => return self.conclude(Ok(false), format!("the value is {}", sample.describe())),
                Err(failure) => doubt = doubt.or(Some((failure, sample))),
            }
        }
        match (doubt, &answer.samples[..]) {
            (Some((failure, sample)), _) => self.conclude(Err(failure), format!("the value is {}", sample.describe())),
            _ if answer.is_partial => Verdict::new(Status::Unknown, "the server says that its result is partial"),
            (None, []) => {
                Verdict::new(self.probe.when_empty.unwrap_or(Status::Unknown), "the query gives no series, or only NaN")
            }
            (None, [only]) => self.conclude(Ok(true), format!("the value is {}", only.describe())),
            (None, all) => self.conclude(Ok(true), format!("all {} series pass", all.len())),
        }
    }

    fn show(&mut self, sample: &Sample) {
        self.evaluator.set("value", sample.value);
        self.evaluator.set("labels", convert(&sample.labels));
    }

    fn certificate(&mut self, certificate: Certificate) -> Verdict {
        let not_after = shturval_cel::timestamp(certificate.not_after);
        self.evaluator.set("notAfter", shturval_cel::timestamp(certificate.not_after.clamp(EARLIEST, LATEST)));
        self.evaluator.set("notBefore", shturval_cel::timestamp(certificate.not_before.clamp(EARLIEST, LATEST)));
        self.evaluator.set("subject", certificate.subject);
        self.evaluator.set("issuer", certificate.issuer);
        self.evaluator.set("dnsNames", certificate.dns_names);
        self.conclude(self.test(VALID_FOR_TWO_WEEKS), format!("the certificate is valid until {}", not_after.to_utc()))
    }

    fn objects(&mut self, query: &Objects, texts: Vec<String>) -> Result<Verdict> {
        let (mut objects, mut names) = (Vec::new(), Vec::new());
        // One at a time, since each form of an object takes several times the memory of its text.
        for text in texts {
            let object: Value = serde_json::from_str(&text)?;
            names.extend(object["metadata"]["name"].as_str().map(String::from));
            objects.push(convert(&object));
        }
        self.evaluator.set("objects", objects);
        let outcome = self.test("");
        if names.is_empty() {
            return Ok(self.no_objects(query, outcome));
        }
        let more = names.len().checked_sub(MAX_NAMED).filter(|count| *count > 0);
        let more = more.map(|count| format!(" and {count} more")).unwrap_or_default();
        names.truncate(MAX_NAMED);
        Ok(self.conclude(outcome, format!("the objects are {} {}{more}", query.kind, names.join(", "))))
    }

    /// `all` is true of no objects. That must not make an object healthy that is named and does not exist.
    fn no_objects(&self, query: &Objects, outcome: std::result::Result<bool, Failure>) -> Verdict {
        let fact = format!("no {} matches", query.kind);
        match (self.probe.when_empty, &outcome) {
            (Some(status), _) => Verdict::new(status, fact),
            (None, Ok(true) | Err(_)) if query.name.is_some() => Verdict::new(Status::Degraded, fact),
            (None, _) => self.conclude(outcome, fact),
        }
    }

    /// Evaluates `healthy`, or this expression if the probe has none.
    fn test(&self, default: &str) -> std::result::Result<bool, Failure> {
        self.evaluator.holds(self.probe.healthy.as_deref().unwrap_or(default))
    }

    /// `fact` says what was found. A `message` that cannot be worked out must not cost the verdict.
    fn conclude(&self, outcome: std::result::Result<bool, Failure>, fact: String) -> Verdict {
        let custom = || self.probe.message.as_ref().and_then(|source| self.evaluator.text(source));
        match outcome {
            Ok(true) => Verdict::new(Status::Healthy, custom().unwrap_or(fact)),
            Ok(false) => {
                let why = if self.probe.healthy.is_some() { "`healthy` is false: " } else { "" };
                Verdict::new(Status::Degraded, custom().unwrap_or(format!("{why}{fact}")))
            }
            Err(Failure::Absent(field)) => {
                Verdict::new(Status::Unknown, format!("`healthy` needs the field {field}, which is not there: {fact}"))
            }
            Err(Failure::Other(cause)) => Verdict::new(Status::Unknown, format!("`healthy` has failed: {cause}")),
        }
    }
}
