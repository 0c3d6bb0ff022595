//! The single values of a playbook. Each is read from text, says what it expected, and has a schema.

use std::borrow::Cow;
use std::time::Duration;

use chrono::{NaiveDate, NaiveTime, Timelike, Weekday};
use chrono_tz::Tz;
pub use hickory_proto::rr::RecordType;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};

use super::error::{closest, suggestion};
use super::{ServiceRef, WorkloadRef};
use crate::k8s::objects::Resource;
use crate::model::{DoubtId, GRPC_STATUSES, ProtocolKind};
use crate::text::clipped;

pub const MAX_RATE: f64 = 200_000.0;
const QUERY_TYPES: [&str; 9] = ["A", "AAAA", "CNAME", "MX", "NS", "PTR", "SOA", "SRV", "TXT"];
const MAX_SPAN: Duration = Duration::from_hours(7 * 24);

/// Defines a type that is read from one scalar by `$parse`, and has `$schema`.
macro_rules! scalar {
    ($name:ident $(<$($bound:ident),+>)? ($inner:ty), $parse:expr, $schema:tt) => {
        #[derive(Clone)]
        pub struct $name $(<$(const $bound: u64),+>)? (pub $inner);

        impl<'de $($(, const $bound: u64)+)?> Deserialize<'de> for $name $(<$($bound),+>)? {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parse: fn(&str) -> Result<$inner, String> = $parse;
                parse(String::deserialize(deserializer)?.trim()).map(Self).map_err(D::Error::custom)
            }
        }

        impl $(<$(const $bound: u64),+>)? JsonSchema for $name $(<$($bound),+>)? {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

scalar!(Whole<MIN, MAX>(u64), |text| whole(text, MIN, MAX), {"type": "integer", "minimum": MIN, "maximum": MAX});
scalar!(Span(Duration), positive_span, {"type": "string", "examples": ["250ms", "90s", "1m30s"]});
scalar!(SpanOrZero(Duration), span, {"type": "string", "examples": ["0s", "250ms", "90s"]});
scalar!(Percent(f64), percent, {"type": "string", "pattern": "^[0-9.]+ ?%$"});
scalar!(Rate(f64), rate, {"type": "number", "minimum": 0.1, "maximum": MAX_RATE});
scalar!(Count(Option<usize>), count, {"anyOf": [{"type": "integer", "minimum": 1}, {"const": "all"}]});
scalar!(Line(String), line, {"type": "string", "minLength": 1});
scalar!(NodeName(String), node_name, {"type": "string"});
scalar!(Variable(String), variable, {"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"});
scalar!(Service(ServiceRef), str::parse, {"type": "string", "examples": ["shop/checkout:http"]});
scalar!(Workload(WorkloadRef), workload, {"type": "string", "examples": ["shop/deployment/checkout"]});
scalar!(Protocol(ProtocolKind), protocol, {"enum": (ProtocolKind::ALL.map(ProtocolKind::name))});
scalar!(Status(u16), status, {"anyOf": [{"type": "integer", "minimum": 0, "maximum": 599}, {"enum": GRPC_STATUSES}]});
scalar!(QueryType(RecordType), query_type, {"enum": QUERY_TYPES});
scalar!(Accepted(DoubtId), accepted, {"enum": (DoubtId::ACCEPTABLE.map(DoubtId::name))});
scalar!(HeaderName(http::HeaderName), header_name, {"type": "string"});
scalar!(Day(Weekday), day, {"type": "string", "examples": ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]});
scalar!(TimeOfDay(NaiveTime), time_of_day, {"type": "string", "examples": ["10:00"]});
scalar!(Date(NaiveDate), date, {"type": "string", "format": "date"});
scalar!(Zone(Tz), time_zone, {"type": "string", "examples": ["Europe/Berlin"]});

fn expected(what: &str, text: &str) -> String {
    format!("expected {what}, found `{}`", clipped(text, 60))
}

fn whole(text: &str, min: u64, max: u64) -> Result<u64, String> {
    let number = text.strip_suffix(".0").unwrap_or(text).parse().ok().filter(|number| (min..=max).contains(number));
    number.ok_or_else(|| expected(&format!("a whole number from {min} to {max}"), text))
}

/// A duration, which may be zero.
pub fn span(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(span) if span <= MAX_SPAN => Ok(span),
        Ok(_) => Err(expected("at most 7 days (`m` is minutes, `M` months)", text)),
        Err(_) => Err(expected("a duration with its unit, such as 250ms, 90s or 1m30s", text)),
    }
}

/// A duration of at least a millisecond.
pub fn positive_span(text: &str) -> Result<Duration, String> {
    Some(span(text)?).filter(|span| span.as_millis() > 0).ok_or_else(|| expected("at least 1ms", text))
}

/// A percentage as a fraction. The sign is required, since 0.5 could be a half or a two-hundredth.
fn percent(text: &str) -> Result<f64, String> {
    // Shifting the decimal point in the text keeps 99.9% equal to 999 / 1000.
    let fraction = text.strip_suffix('%').and_then(|number| format!("{}e-2", number.trim_end()).parse().ok());
    let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
    fraction.ok_or_else(|| expected("a percentage with its sign, such as 99.9%", text))
}

/// Requests a second, with or without `/s`.
pub fn rate(text: &str) -> Result<f64, String> {
    let rate = text.trim_end_matches("/s").parse().ok().filter(|rate| (0.1..=MAX_RATE).contains(rate));
    rate.ok_or_else(|| expected(&format!("requests a second, from 0.1 to {MAX_RATE}"), text))
}

fn count(text: &str) -> Result<Option<usize>, String> {
    match whole(text, 1, 100_000) {
        Ok(count) => Ok(Some(count as usize)),
        Err(_) if text.eq_ignore_ascii_case("all") => Ok(None),
        Err(_) => Err(expected("`all` or a number of nodes from 1", text)),
    }
}

fn protocol(text: &str) -> Result<ProtocolKind, String> {
    let known = ProtocolKind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(text));
    known.ok_or_else(|| expected(&format!("one of {}", ProtocolKind::ALL.map(ProtocolKind::name).join(", ")), text))
}

/// An HTTP status, or a gRPC one by its name or number.
pub fn status(text: &str) -> Result<u16, String> {
    let named = GRPC_STATUSES.iter().position(|name| name.eq_ignore_ascii_case(text)).map(|code| code as u64);
    let status = named.or(whole(text, 100, 599).or_else(|_| whole(text, 0, 16)).ok()).map(|code| code as u16);
    status.ok_or_else(|| expected("a whole number from 100 to 599, or for gRPC a status such as NOT_FOUND", text))
}

/// The type of DNS record to ask for.
pub fn query_type(text: &str) -> Result<RecordType, String> {
    let known = QUERY_TYPES.iter().find(|name| name.eq_ignore_ascii_case(text)).and_then(|name| name.parse().ok());
    known.ok_or_else(|| expected(&format!("one of {}", QUERY_TYPES.join(", ")), text))
}

/// A short text with no line break.
pub fn line(text: &str) -> Result<String, String> {
    if text.is_empty() || text.chars().count() > 253 || text.contains(char::is_control) {
        return Err("expected one line of 1 to 253 characters".into());
    }
    Ok(text.to_owned())
}

/// Whether Kubernetes allows this name. One that it does is also safe in an API path.
pub fn is_object_name(name: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let label =
        |label: &str| label.starts_with(edge) && label.ends_with(edge) && label.chars().all(|c| edge(c) || c == '-');
    name.len() <= 253 && name.split('.').all(label)
}

fn node_name(text: &str) -> Result<String, String> {
    is_object_name(text).then(|| text.to_owned()).ok_or_else(|| expected("a node's name", text))
}

fn variable(text: &str) -> Result<String, String> {
    let valid =
        text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    valid.then(|| text.to_owned()).ok_or("expected a variable's name, such as SHOP_TOKEN, with no `$`".into())
}

impl std::str::FromStr for ServiceRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("://") {
            return Err("expected [namespace/]name[:port]; an address goes in `url`".into());
        }
        let (rest, port) = text.split_once(':').map_or((text, None), |(rest, port)| (rest, Some(port)));
        let (namespace, name) = rest.split_once('/').map_or((None, rest), |(namespace, name)| (Some(namespace), name));
        if ![namespace, Some(name), port].into_iter().flatten().all(|part| is_object_name(part) && !part.contains('.'))
        {
            return Err(expected("[namespace/]name[:port], such as shop/checkout", text));
        }
        Ok(Self { namespace: namespace.map(Into::into), name: name.into(), port: port.map(Into::into) })
    }
}

fn workload(text: &str) -> Result<WorkloadRef, String> {
    let wrong = || expected("[namespace/]deployment/NAME or [namespace/]statefulset/NAME", text);
    let (namespace, kind, name) = match text.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => (None, kind, name),
        [namespace, kind, name] => (Some(namespace), kind, name),
        _ => return Err(wrong()),
    };
    let resource = match kind.to_lowercase().trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => Resource::Deployments,
        "statefulset" | "statefulsets" | "sts" => Resource::StatefulSets,
        _ => return Err(wrong()),
    };
    if !is_object_name(name) || !namespace.is_none_or(is_object_name) {
        return Err(wrong());
    }
    Ok(WorkloadRef { resource, namespace: namespace.map(Into::into), name: name.into() })
}

/// An HTTP method, in any case.
pub fn method(text: &str) -> Result<http::Method, String> {
    let method = text.to_uppercase().parse().ok().filter(|method| method != http::Method::CONNECT);
    method.ok_or_else(|| expected("an HTTP method, such as GET or POST", text))
}

/// A doubt that a target may accept.
fn accepted(text: &str) -> Result<DoubtId, String> {
    let is_named = |id: &DoubtId| id.name().eq_ignore_ascii_case(text);
    if let Some(id) = DoubtId::UNACCEPTABLE.into_iter().find(is_named) {
        return Err(format!(
            "`{}` cannot be accepted, since a run with that doubt shows nothing; remove it",
            id.name()
        ));
    }
    DoubtId::ACCEPTABLE.into_iter().find(is_named).ok_or_else(|| {
        let choices = suggestion(text, &DoubtId::ACCEPTABLE.map(DoubtId::name));
        format!("`{}` is not the id of a doubt; {choices}", clipped(text, 60))
    })
}

/// An HTTP header's name.
pub fn header_name(text: &str) -> Result<http::HeaderName, String> {
    text.parse().map_err(|_| "is not a header's name; write `Name: value`, with a colon and a space".into())
}

fn day(text: &str) -> Result<Weekday, String> {
    match text.to_lowercase().trim_end_matches('.') {
        "tues" => Ok(Weekday::Tue),
        "thur" | "thurs" => Ok(Weekday::Thu),
        day => day.parse().map_err(|_| expected("one day of the week, such as mon or Monday", text)),
    }
}

fn time_of_day(text: &str) -> Result<NaiveTime, String> {
    let read = |format: &str| NaiveTime::parse_from_str(text, format).ok();
    let time = ["%H:%M", "%H:%M:%S", "%I:%M %p"].into_iter().find_map(read).filter(|time| time.second() == 0);
    time.or((text == "24:00").then_some(NaiveTime::MIN)).ok_or_else(|| expected("a time such as 09:30 or 16:00", text))
}

fn date(text: &str) -> Result<NaiveDate, String> {
    // 01-02-03 would parse as the year 1, and except nothing.
    let date = text.parse().ok().filter(|_| text.find('-') == Some(4));
    date.ok_or_else(|| expected("a date as year-month-day, such as 2027-01-31", text))
}

/// An IANA time zone, in any case.
pub fn time_zone(text: &str) -> Result<Tz, String> {
    let zones = chrono_tz::TZ_VARIANTS.iter();
    zones.clone().find(|zone| zone.name().eq_ignore_ascii_case(text)).copied().ok_or_else(|| {
        let message = expected("an IANA time zone, such as Europe/Berlin", text);
        match closest(text, zones.map(|zone| zone.name())) {
            Some(near) => format!("{message}; did you mean `{near}`?"),
            None => message,
        }
    })
}
