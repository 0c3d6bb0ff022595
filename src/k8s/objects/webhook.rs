//! Admission webhooks, validating and mutating alike.

use super::Meta;

mirror! {
    pub struct WebhookConfiguration {
        pub metadata: Meta,
        pub webhooks: Vec<Webhook>,
    }

    pub struct Webhook {
        pub name: String,
        pub failure_policy: String,
        pub client_config: WebhookClient,
        pub rules: Vec<WebhookRule>,
    }

    pub struct WebhookClient {
        pub service: Option<WebhookService>,
    }

    pub struct WebhookService {
        pub namespace: String,
        pub name: String,
    }

    pub struct WebhookRule {
        pub api_groups: Vec<String>,
        pub operations: Vec<String>,
        pub resources: Vec<String>,
    }
}

impl Webhook {
    /// Whether the pods that it selects cannot be created while it does not answer.
    pub fn gates_pods(&self) -> bool {
        let has = |list: &[String], wanted: &str| list.iter().any(|it| it == wanted || it == "*" || it == "*/*");
        let covers_creation = |rule: &WebhookRule| {
            has(&rule.api_groups, "") && has(&rule.operations, "CREATE") && has(&rule.resources, "pods")
        };
        self.failure_policy != "Ignore" && self.rules.iter().any(covers_creation)
    }
}
