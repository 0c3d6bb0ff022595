//! `fixes.yaml`: each implicated workload's patch under its advice, as one file for `kubectl`.

use crate::analysis::result::RunResult;
use crate::audit;
use crate::text::{self, printable};

pub const FIXES: &str = "fixes.yaml";

/// The file. With no patch in it, it is all comments.
pub fn fixes(result: &RunResult) -> String {
    let (patched, advised): (Vec<_>, Vec<_>) = result.fixes.iter().partition(|fix| fix.yaml.is_some());
    let mut file = if patched.is_empty() {
        comment("There is nothing to apply: the evidence implicates no workload that a patch can safely mend.")
    } else {
        format!("# {}\n", one_line(&apply_commands(result).join("; ")))
            + &comment(
                "Apply the file with that line, and not with a plain `kubectl apply`: its patches hold only the fields that \
                 change. Put them into your own manifests too, or the next deploy takes them out.",
            )
    };
    for fix in advised {
        file += &format!("#\n{}", comment(&format!("{}: {}", fix.object, fix.advice)));
    }
    for fix in patched {
        file += &format!("---\n{}", comment(&format!("{}: {}", fix.object, fix.advice)));
        file += fix.yaml.as_deref().unwrap_or_default();
    }
    file
}

/// The commands that apply the file, from the run's folder.
pub fn apply_commands(result: &RunResult) -> Vec<String> {
    let mut kubectl = vec!["kubectl".to_owned()];
    if !result.setting.in_cluster && !result.setting.context.is_empty() {
        kubectl.push(format!("--context={}", result.setting.context));
    }
    let documents: Vec<_> = result.fixes.iter().filter_map(|fix| fix.yaml.as_deref()).collect();
    audit::apply_commands(&text::shell(&kubectl), FIXES, &documents.join("---\n"))
}

/// A line for each sentence.
fn comment(text: &str) -> String {
    one_line(text).split_inclusive(". ").map(|line| format!("# {}\n", line.trim_end())).collect()
}

/// YAML would end a comment at any of these, and read the rest as its own.
fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\u{85}', '\u{2028}', '\u{2029}'], " ")
}
