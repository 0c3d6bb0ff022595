//! Fills a node's particulars into a `kill` step's commands.

use crate::k8s::objects::Node;

pub fn fill(command: &[String], node: &Node) -> Result<Vec<String>, String> {
    let provider_id = Some(node.spec.provider_id.as_str()).filter(|id| !id.is_empty());
    let values = [
        ("{node}", Some(node.name())),
        ("{zone}", node.zone()),
        ("{provider_id}", provider_id),
        ("{instance}", provider_id.and_then(|id| id.rsplit('/').next())),
        ("{internal_ip}", node.internal_ip()),
    ];
    let mut filled = command.to_vec();
    for (placeholder, value) in values.into_iter().filter(|(it, _)| command.iter().any(|word| word.contains(it))) {
        let name = node.name();
        let value = value.filter(|value| !value.is_empty());
        let value =
            value.ok_or_else(|| format!("Node {name} has nothing to put in {placeholder}; use another placeholder"))?;
        // The value comes from the cluster, and may reach a shell by way of ssh.
        if value.starts_with('-') || !value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/".contains(c)) {
            return Err(format!("the {placeholder} of Node {name}, {value:?}, is not safe to pass to a command"));
        }
        filled.iter_mut().for_each(|word| *word = word.replace(placeholder, value));
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(provider_id: &str, word: &str) -> Result<String, String> {
        let node = serde_json::json!({"metadata": {"name": "n1"}, "spec": {"providerID": provider_id}});
        fill(&[word.to_owned()], &serde_json::from_value(node).unwrap()).map(|words| words.concat())
    }

    #[test]
    fn the_instance_is_the_end_of_the_provider_id() {
        assert_eq!(filled("aws:///eu-west-1a/i-0abc", "{node}={instance}").unwrap(), "n1=i-0abc");
    }

    #[test]
    fn a_missing_or_odd_value_is_refused_only_where_it_is_used() {
        assert!(filled("", "{instance}").unwrap_err().contains("nothing to put in {instance}"));
        assert!(filled("x/--all", "{instance}").unwrap_err().contains("not safe"));
        assert!(filled("a; reboot", "{provider_id}").unwrap_err().contains("not safe"));
        assert_eq!(filled("a; reboot", "{node}").unwrap(), "n1");
    }
}
