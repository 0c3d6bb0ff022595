//! Deserializers that keep a record readable when a later version has added to it.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::Record;

/// Reads a field whose variants may grow. What this version cannot read counts as absent.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum StoredRecord<T> {
        Known(T),
        Unknown(IgnoredAny),
    }
    Ok(match StoredRecord::deserialize(deserializer)? {
        StoredRecord::Known(value) => value,
        StoredRecord::Unknown(_) => T::default(),
    })
}

/// Reads a record. A change that cannot be read is kept, since dropping it would make its run look restored.
pub(super) fn record<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Record, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum StoredRecord {
        Known(Box<Record>),
        Unknown(Owed),
    }
    #[derive(Deserialize)]
    #[serde(tag = "type", rename_all = "snake_case")]
    enum Owed {
        Changing {
            id: usize,
            #[serde(default)]
            change: serde_json::Value,
        },
    }
    Ok(match StoredRecord::deserialize(deserializer)? {
        StoredRecord::Known(record) => *record,
        StoredRecord::Unknown(Owed::Changing { id, change }) => Record::UnknownChange { id, change },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::journal::{Entry, Record};
    use crate::model::{Manner, StepKind, StopCause};

    fn read(line: Value) -> Record {
        serde_json::from_str::<Entry>(&line.to_string()).unwrap().record
    }

    #[test]
    fn a_later_versions_kinds_and_causes_are_read_as_unknown() {
        let stopped = read(json!({"t": 1, "type": "stopped", "cause": "novel", "detail": "why"}));
        assert!(matches!(stopped, Record::Stopped(stop) if stop.cause == StopCause::Unknown && stop.detail == "why"));
        let fault = read(json!({
            "t": 1, "type": "fault_began", "step": 0, "kind": "novel", "nodes": [], "options": "", "manner": "novel",
            "parameters": {"share": {"novel": 1}}, "displaced": 0, "spared": [], "wanted": [], "predictions": []}));
        let Record::FaultBegan(start) = fault else { panic!("{fault:?}") };
        assert_eq!((start.kind, start.manner(), start.parameters.len()), (StepKind::Unknown, Manner::Rolling, 0));
        assert_eq!(read(json!({"t": 1, "type": "novel"})), Record::Unknown);
    }

    #[test]
    fn a_change_of_an_unknown_kind_is_kept_as_it_was_written() {
        let line = json!({"t": 1, "type": "changing", "id": 3, "change": {"kind": "novel", "node": "n1"}});
        let entry: Entry = serde_json::from_str(&line.to_string()).unwrap();
        assert!(matches!(entry.record, Record::UnknownChange { id: 3, .. }));
        assert_eq!(serde_json::to_value(entry).unwrap(), line);
        assert!(serde_json::from_str::<Entry>(r#"{"t": 1, "type": "undone", "id": 3}"#).is_err());
    }
}
