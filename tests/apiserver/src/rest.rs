//! The verbs that every resource has.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::call::{Call, Reply};
use crate::controllers::terminate;
use crate::patch::{merge, omit_empty, track_managers};
use crate::selector::selects;
use crate::store::{Key, Object, Store, text};

/// Carries out a call on a collection, or on an object itself.
pub fn serve(store: &mut Store, call: &Call) -> Result<Reply, Reply> {
    match call.verb() {
        "list" => Ok(list(store, call)),
        "create" => create(store, call),
        "get" => Ok(Reply::ok(&find(store, &call.key)?.json)),
        "delete" => delete(store, call),
        verb => {
            let object = find(store, &call.key)?;
            check_preconditions(&object, &call.body["metadata"])?;
            let mut value = if verb == "patch" { object.value.clone() } else { json!({}) };
            merge(&mut value, &call.body);
            if call.parameter("dryRun") == "All" {
                return Ok(Reply::ok(value));
            }
            Ok(Reply::ok(&write(store, &call.key, value, call.manager()).json))
        }
    }
}

pub fn find(store: &Store, key: &Key) -> Result<Arc<Object>, Reply> {
    store.get(key).ok_or_else(|| Reply::not_found(key))
}

/// Stores what a client has written, under its name.
pub fn write(store: &mut Store, key: &Key, mut value: Value, manager: &str) -> Arc<Object> {
    omit_empty(&mut value);
    let before = store.get(key);
    track_managers(before.as_ref().map_or(&Value::Null, |it| &it.value), &mut value, manager, &store.timestamp());
    store.put(key, value)
}

/// Refuses with 409 unless the object has the `uid` and the `resourceVersion` that are given.
pub fn check_preconditions(object: &Object, given: &Value) -> Result<(), Reply> {
    for field in ["uid", "resourceVersion"] {
        let wanted = text(&given[field]);
        if !wanted.is_empty() && object.value["metadata"][field] != wanted {
            return Err(Reply::failure(409, &format!("the object has been modified: its {field} is not {wanted}")));
        }
    }
    Ok(())
}

/// A page's token is the key of its last object. Unlike the real server's, later pages show later writes.
fn list(store: &Store, call: &Call) -> Reply {
    let after = Key::parse(&call.key.resource, call.parameter("continue"));
    let mut objects = store.all(&call.key.resource);
    objects.retain(|object| object.key > after && selects(call, object));
    let limit = call.parameter("limit").parse().ok().filter(|&limit| limit > 0).unwrap_or(usize::MAX);
    let mut metadata = json!({"resourceVersion": store.version().to_string()});
    if objects.len() > limit {
        objects.truncate(limit);
        let last = &objects[limit - 1].key;
        metadata["continue"] = json!(format!("{}/{}", last.namespace, last.name));
    }
    let items: Vec<_> = objects.iter().map(|object| object.json.as_str()).collect();
    Reply::ok(format_args!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")))
}

fn create(store: &mut Store, call: &Call) -> Result<Reply, Reply> {
    let metadata = &call.body["metadata"];
    let name = match metadata["name"].as_str() {
        Some(name) => name.to_owned(),
        None => format!("{}{}", text(&metadata["generateName"]), store.version()),
    };
    let key = Key { name, ..call.key.clone() };
    if store.get(&key).is_some() {
        return Err(Reply::failure(409, &format!("{} {:?} already exists", key.resource, key.name)));
    }
    let mut value = json!({});
    merge(&mut value, &call.body);
    if call.parameter("dryRun") == "All" {
        return Ok(Reply { code: 201, body: value.to_string() });
    }
    Ok(Reply { code: 201, body: write(store, &key, value, call.manager()).json.clone() })
}

fn delete(store: &mut Store, call: &Call) -> Result<Reply, Reply> {
    let object = find(store, &call.key)?;
    check_preconditions(&object, &call.body["preconditions"])?;
    if call.key.resource == "pods" {
        terminate(store, &call.key);
    } else {
        store.remove(&call.key);
    }
    Ok(Reply::ok(&object.json))
}
