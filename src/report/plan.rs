//! A plan as a person reads it before saying yes.

use serde::Serialize;

use super::{doubts, outlook, words};
use crate::analysis::doubts::DoubtKind;
use crate::analysis::result::DoubtDetail;
use crate::model::Severity;
use crate::plan::foresight::ForeseenDoubt;
use crate::plan::{Plan, PlannedFault};
use crate::text;

const MOST_PODS: usize = 40;
const MOST_IN_REHEARSAL: usize = 10;

pub fn plan(plan: &Plan) -> String {
    let cluster = &plan.cluster;
    let mut lines = vec![
        format!("Plan for {}", plan.playbook),
        format!("  Cluster  {} at {}", cluster.context.as_deref().unwrap_or("this pod's own"), cluster.server),
        format!(
            "           Kubernetes {}, UID {}",
            cluster.kubernetes,
            cluster.uid.as_deref().unwrap_or("not readable")
        ),
    ];
    lines.extend(plan.probes.iter().filter(|probes| !probes.places.is_empty()).map(|probes| {
        let nodes = text::some_of(probes.places.iter().map(|place| &place.node), MOST_IN_REHEARSAL);
        let all = text::count(probes.eligible + probes.passed_over.len(), "node");
        let (count, namespace) = (probes.places.len(), &probes.namespace);
        format!("  Probes   on {count} of {all} ({nodes}), as a DaemonSet in namespace {namespace}")
    }));
    lines.extend(plan.probes.iter().filter(|probes| !probes.passed_over.is_empty()).map(|probes| {
        let nodes = text::some_of(&probes.passed_over, MOST_IN_REHEARSAL);
        format!("           none on {nodes}: cordoned, full, or outside `probes.tolerations` or `node_selector`")
    }));
    // A rehearsal can have hundreds of everything, and its summary has what matters.
    let most = if plan.outlook.is_some() { MOST_IN_REHEARSAL } else { usize::MAX };
    let paths = plan.targets.iter().zip(&plan.paths);
    let paths =
        paths.filter_map(|(target, path)| Some(format!("  Path     {target} needs {}", words::path(&path.hops)?)));
    lines.extend(paths.take(most));
    for (index, step) in plan.steps.iter().enumerate() {
        let order = match (step.nodes.len(), step.parallel) {
            (0 | 1, _) => "",
            (_, true) => " at once",
            (_, false) => " in turn",
        };
        lines.push(String::new());
        lines.push(match step.nodes.as_slice() {
            [] => format!("Step {}: {} {}", index + 1, step.kind.name(), step.subject),
            nodes => {
                format!(
                    "Step {}: {} {}{order} ({})",
                    index + 1,
                    step.kind.name(),
                    text::some_of(nodes, most),
                    step.subject
                )
            }
        });
        lines.extend(
            ["Command", "Undo"].iter().zip(&step.commands).map(|(role, command)| format!("  {role}: {command}")),
        );
        if step.commands.len() == 1 {
            lines.push("  It has no undo.".to_owned());
        }
        lines.extend(step.notes.iter().map(|note| format!("  {note}")));
        for fault in plan.faults.iter().filter(|fault| fault.step == index).take(most) {
            describe(fault, fault.nodes != step.nodes, if plan.outlook.is_some() { 0 } else { MOST_PODS }, &mut lines);
        }
    }
    if plan.faults.len() > 1 {
        lines.push("\nEach prediction is for the pods as they stand now; earlier faults will move some.".to_owned());
    }

    let findings = plan.findings.iter().filter(|finding| finding.severity > Severity::Info);
    let findings = findings.map(|it| format!("{} {}, {}: {}", it.severity.name(), it.rule, it.object, it.message));
    section("Findings (`gameday audit` has the fixes)", findings, most, &mut lines);
    section("Not checked", plan.not_checked.iter().cloned(), most, &mut lines);
    let wished = plan.missing_permissions.iter().filter(|need| need.optional);
    section("Not allowed, so the report will explain less", wished.map(ToString::to_string), most, &mut lines);
    section(
        "Foreseen doubts, which would make the run inconclusive",
        plan.doubts.iter().map(foreseen),
        most,
        &mut lines,
    );
    lines.extend(plan.outlook.iter().filter(|_| plan.refusals.is_empty()).flat_map(outlook::summary));
    text::printable(&(lines.join("\n") + "\n"))
}

/// A plan as `plan --json` prints it.
pub fn plan_json(plan: &Plan) -> impl Serialize {
    #[derive(Serialize)]
    struct WithDoubts<'a> {
        #[serde(flatten)]
        plan: &'a Plan,
        doubts: Vec<String>,
        doubt_details: Vec<DoubtDetail>,
    }
    let doubt_details: Vec<_> = plan.doubts.iter().map(detail).collect();
    WithDoubts { plan, doubts: doubt_details.iter().map(doubts::sentences).collect(), doubt_details }
}

/// A foreseen doubt, with its id and its way out.
pub fn foreseen(doubt: &ForeseenDoubt) -> String {
    let detail = detail(doubt);
    format!("{}: {}", detail.id.name(), doubts::sentences(&detail))
}

fn detail(ForeseenDoubt { target, fault, kind }: &ForeseenDoubt) -> DoubtDetail {
    let place = target.as_ref().map(|target| format!("Target {target}:"));
    let detail = doubts::detail(kind, place, target.clone(), *fault);
    match kind {
        DoubtKind::NoEndpointAffected | DoubtKind::NoPodDisplaced => DoubtDetail {
            message: "No fault is known to touch a target's pods, so nothing would be tested.".into(),
            ..detail
        },
        _ => detail,
    }
}

fn describe(fault: &PlannedFault, titled: bool, most_pods: usize, lines: &mut Vec<String>) {
    let forecast = &fault.forecast;
    let indent = if titled { "    " } else { "  " };
    if titled {
        lines.push(format!("  {}:", fault.nodes.join(", ")));
    }
    let mut say = |label: &str, text: &str| lines.push(format!("{indent}{label:<11}{text}"));
    // Of several targets, a node seldom holds more than a few.
    let is_any_hit = forecast.services.iter().any(|impact| impact.removed > 0);
    let predictions = forecast.services.iter().filter(|impact| impact.removed > 0 || !is_any_hit);
    predictions.for_each(|impact| say("Prediction", &impact.text));
    forecast.budgets.iter().for_each(|budget| say("Budget", &budget.text));
    forecast.holdups.iter().for_each(|holdup| say("Holdup", holdup));
    forecast.bystanders.iter().for_each(|bystander| say("Bystander", bystander));
    forecast.caveats.iter().for_each(|caveat| say("Caveat", caveat));
    let shown = &forecast.pods[..forecast.pods.len().min(most_pods)];
    let width = shown.iter().map(|pod| pod.pod.len()).max().unwrap_or_default();
    for pod in shown {
        let detail = if pod.detail.is_empty() { String::new() } else { format!(": {}", pod.detail) };
        say("Pod", &format!("{:width$}  {}{detail}", pod.pod, pod.fate.name()));
    }
    if forecast.pods.len() > shown.len() && !shown.is_empty() {
        say("", &format!("and {} more, which `gameday plan --json` lists", forecast.pods.len() - shown.len()));
    }
}

fn section(title: &str, items: impl Iterator<Item = String>, most: usize, lines: &mut Vec<String>) {
    let mut items: Vec<_> = items.map(|item| format!("  {item}")).collect();
    let more = items.split_off(items.len().min(most)).len();
    items.extend((more > 0).then(|| format!("  and {more} more")));
    if !items.is_empty() {
        lines.push(format!("\n{title}"));
        lines.extend(items);
    }
}
