//! Keeps secrets out of the errors of a rendering, by the rule of [`crate::public_words`].

use std::sync::Arc;

use anyhow::anyhow;
use serde_json::Value;
use shturval_helm::{Payload, Request, manifest};
use shturval_policy::release::{ReleaseName, Verb};
use shturval_util::json::{self, Values};
use shturval_util::secrets::{MASK, Names, Overlap, Surplus, Words, stand_ins};
use shturval_util::text::one_line;

use super::deploy::PreparedDeploy;
use super::error_text::{WORDING, after_template, is_alike, is_only_in_phrases, mask_cause};
use crate::capabilities::capabilities;
use crate::deployed_charts::PATIENTLY;
use crate::found_secrets::FoundSecrets;
use crate::pass::Pass;
use crate::public_words::Inputs;
use crate::word_search::WordSearch;

/// In bytes. A longer cause loses its middle before it is compared with what `lookup` finds.
const LONGEST_CAUSE: usize = 8 << 10;

/// Those of the release and its `deployed` objects, and of the Secrets that the `inputs` refer to.
fn names(release: &ReleaseName, deployed: &[Value], inputs: &Inputs) -> Names {
    Names::of(deployed, inputs.secret_names().iter().chain([&release.namespace, &release.name]))
}

impl PreparedDeploy<'_> {
    /// Why Helm cannot render the chart, as it may be shown.
    pub(super) async fn mask_render_error(&self, pass: &Pass<'_>, error: anyhow::Error) -> anyhow::Error {
        let message = format!("{error:#}");
        let Some((head, cause)) = after_template(&message) else { return error };
        let inputs = self.inputs().await;
        let cause_without_lookups = match inputs.may_look_up_passwords() {
            true => self.without_looked_up(pass, &inputs, &message).await.unwrap_or_else(|| MASK.into()),
            false => cause.into(),
        };
        let Some(public) = inputs.public_words(&pass.snapshot, &pass.secrets) else { return error };
        let masked = public.mask(&cause_without_lookups, WORDING);
        if masked == cause || self.fails_without_secrets(pass, cause).await {
            return error;
        }
        anyhow!("{head}{masked}")
    }

    /// The cause in a template's error, with only what the templates and values spell and no looked-up Secret holds.
    /// The chart is rendered again, to see what `lookup` finds.
    async fn without_looked_up(&self, pass: &Pass<'_>, inputs: &Inputs, error: &str) -> Option<String> {
        let (head, cause) = after_template(error)?;
        let cause = &if cause.len() > LONGEST_CAUSE { one_line(cause, LONGEST_CAUSE) } else { cause.into() };
        let Pass { engine, snapshot, .. } = pass;
        let deployed: Vec<_> = snapshot.current().iter().flat_map(|revision| revision.known_objects()).collect();
        let names = names(&snapshot.release, &deployed, inputs);

        let found = FoundSecrets::for_error(cause, deployed.iter()).ok()?;
        let previous = snapshot.history.newest_number();
        let again = engine.helm.render_observed(self.request(pass), previous, &engine.cluster, found.observer()).await;
        // A Secret may have changed between the two renderings.
        let mut repeated = Words::default();
        repeated.add(again.err().map(|error| format!("{error:#}")));

        let templates: Vec<_> = inputs.templates().collect();
        let mut allowed = Words::default();
        allowed.add(&templates);
        allowed.add(names.all());
        if !pass.is_preview {
            allowed.add(json::scalars(&self.event.values.clone().into()));
        }
        // Helm puts this before the text of `fail` and `required`.
        allowed.add((!head.contains("execution error at (")).then_some(WORDING));

        // A long secret has many an ordinary word by chance.
        let is_quoted = |it: &Surplus| it.key == Overlap::WHOLE || !is_only_in_phrases(&it.text, cause, &templates);
        let passwords: Vec<_> =
            found.shared_texts().into_iter().flatten().filter(is_quoted).map(|it| it.text).collect();
        Some(mask_cause(cause, &passwords, names, |word| allowed.lack(word) || repeated.lack(word)))
    }

    /// An error about the `rendered` objects, as it may be shown.
    pub(super) async fn mask_object_error(
        &self,
        pass: &Pass<'_>,
        rendered: &Payload,
        error: anyhow::Error,
    ) -> anyhow::Error {
        let objects: Vec<_> = manifest::readable_objects(&rendered.manifest).into_iter().map(Arc::new).collect();
        let search = WordSearch {
            charts: &pass.engine.deployed_charts,
            snapshot: &pass.snapshot,
            revisions: &[],
            new: Some(&self.rendition(pass, objects.clone(), rendered).into()),
            known: &pass.secrets,
            passwords: &[],
            patience: PATIENTLY,
        };
        let message = format!("{error:#}");
        let masked = search.run(|| objects.clone(), &[&message], None).await.words.mask(&message);
        if masked == message { error } else { anyhow!(masked) }
    }

    /// Whether the chart fails in just these words if it has no secret, and its `lookup` finds nothing.
    async fn fails_without_secrets(&self, pass: &Pass<'_>, cause: &str) -> bool {
        let Ok(capabilities) = capabilities(&pass.engine.cluster).await else { return false };
        let values = &self.values_with_stand_ins(pass);
        let mut extra = self.deploy.extra.clone();
        extra.skip_schema_validation = true;
        let fails_alike = async |verb| {
            let request = Request { verb, values, extra: &extra, ..self.request(pass) };
            let rendered = pass.engine.helm.template(request, &capabilities).await;
            rendered.is_err_and(|error| is_alike(&format!("{error:#}"), cause))
        };
        // Many a chart refuses an upgrade whose password `lookup` does not find.
        fails_alike(Verb::Install).await || (self.deploy.verb() == Verb::Upgrade && fails_alike(Verb::Upgrade).await)
    }

    fn values_with_stand_ins(&self, pass: &Pass<'_>) -> Values {
        let mut values = Value::from(self.event.values.clone());
        pass.secrets.mask_tree(&mut values);
        // A chart may put a value into YAML as it is, where a mask would be an alias.
        serde_json::from_str(&values.to_string().replace(MASK, &stand_ins::word(0))).unwrap_or_default()
    }
}
