//! `adopt`: manifests that take over what Helm, Flux or Argo CD has installed. It changes nothing in the cluster.
//!
//! `releases`, `flux` and `argo` each make drafts of services, and `manifests` names and checks them.

mod argo;
mod arguments;
mod draft;
mod fields;
mod flux;
mod manifests;
mod releases;
mod secrets;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::arguments::sought;
use self::draft::{Drafts, LeftOut};
use self::manifests::Group;
use super::exit::Exit;
use super::input::{self, Item, Malformed};
use super::output::{self, note, say};

pub use self::arguments::Arguments;

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let mut drafts = Drafts::default();
    if arguments.files.is_empty() {
        releases::draft_all(&arguments, &mut drafts).await?;
    } else {
        let items = read(&arguments.files, &mut drafts)?;
        flux::draft_all(&items, &arguments, &mut drafts);
        argo::draft_all(&items, &mut drafts);
        if items.iter().any(|item| item.kind() == "Kustomization") {
            let warning = "no Kustomization is run, so what one would patch in is missing; give its output instead";
            drafts.warnings.push(warning.into());
        }
    }
    let groups = manifests::of(&mut drafts, arguments.name.as_deref(), arguments.secrets).await?;
    let is_empty = groups.is_empty() && drafts.left_out.is_empty() && drafts.warnings.is_empty();
    ensure!(!is_empty, "found no {}", sought(&arguments));

    let left_out = drafts.left_out.iter().map(|it| format!("error: {} is left out: {}", it.origin, it.cause));
    let general: Vec<_> = drafts.warnings.iter().map(|warning| format!("warning: {warning}")).chain(left_out).collect();
    // Also as comments, since the output is often saved, and read later.
    let comments = |lines: &[String]| lines.iter().map(|it| format!("# {}\n", one_line(it))).collect::<String>();
    let mut text = comments(&general);
    for Group { origin, remarks, objects } in &groups {
        let mut lines = vec![format!("From {origin}")];
        for (severity, remark) in remarks {
            note(&one_line(&format!("{severity}: {origin}: {remark}")));
            lines.push(format!("{severity}: {remark}"));
        }
        text += &output::documents(objects)?.replacen("---\n", &format!("---\n{}", comments(&lines)), 1);
    }
    general.iter().for_each(|line| note(&one_line(line)));
    say(&text);
    Ok(Exit::finding_if(!drafts.left_out.is_empty()))
}

/// A file that is no YAML is left out, since a folder may also have the templates of a chart.
fn read(paths: &[PathBuf], drafts: &mut Drafts) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for path in input::expand(paths)? {
        match input::read_file(&path) {
            Ok(found) => items.extend(found),
            Err(error) => {
                let Malformed { file, line, cause } = error.downcast()?;
                drafts.left_out.push(LeftOut { name: None, origin: file, cause: format!("line {line}: {cause}") });
            }
        }
    }
    Ok(items)
}

fn one_line(text: &str) -> String {
    shturval_util::secrets::mask_urls(&shturval_util::text::one_line(text, usize::MAX))
}
