//! Permissions, as RBAC states them.

use std::fmt;

use serde::Serialize;

/// One verb on one resource that a drill needs to be allowed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Need {
    pub group: &'static str,
    /// With its subresource, as in `pods/eviction`.
    pub resource: &'static str,
    pub verb: &'static str,
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// Without it the drill runs, and explains less.
    pub optional: bool,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if let Some(name) = &self.name {
            write!(f, " {name}")?;
        }
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}

/// A set of [`Need`]s in the making.
#[derive(Default)]
pub struct Needs(Vec<Need>);

/// A resource as RBAC names it, perhaps narrowed to a namespace and a name.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    group: &'static str,
    resource: &'static str,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

impl<'a> Subject<'a> {
    pub fn new(group: &'static str, resource: &'static str) -> Self {
        Self { group, resource, namespace: None, name: None }
    }

    /// In the API's core group.
    pub fn core(resource: &'static str) -> Self {
        Self::new("", resource)
    }

    pub fn in_namespace(self, namespace: &'a str) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    pub fn named(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }
}

impl Needs {
    /// Adds what the drill cannot run without.
    pub fn require(&mut self, verbs: &[&'static str], subject: Subject<'_>) {
        self.add(verbs, subject, false);
    }

    /// Adds what only makes the report explain more.
    pub fn wish(&mut self, verbs: &[&'static str], subject: Subject<'_>) {
        self.add(verbs, subject, true);
    }

    fn add(&mut self, verbs: &[&'static str], subject: Subject<'_>, optional: bool) {
        let Subject { group, resource, namespace, name } = subject;
        for &verb in verbs {
            let (namespace, name) = (namespace.map(str::to_owned), name.map(str::to_owned));
            self.0.push(Need { group, resource, verb, namespace, name, optional });
        }
    }

    /// In order, each once.
    pub fn into_vec(mut self) -> Vec<Need> {
        // Of two that differ only in being optional, the required one sorts first and is kept.
        self.0.sort();
        self.0.dedup_by(|later, first| Need { optional: first.optional, ..later.clone() } == *first);
        self.0
    }
}
