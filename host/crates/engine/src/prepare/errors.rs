//! Keeps secrets out of the errors of a rendering, by the rule of [`crate::public_words`].

use anyhow::anyhow;
use serde_json::Value;
use shturval_helm::{Payload, Request, manifest};
use shturval_policy::release::Verb;
use shturval_util::json::Values;
use shturval_util::secrets::{MASK, stand_ins};

use super::deploy::PreparedDeploy;
use crate::pass::Pass;
use crate::preview::capabilities;
use crate::public_words::PublicWords;

/// What Helm, Go's templates and the API server say when a template fails on the data that it has been given.
const WORDING: &str = "execution error at template executing calling nil pointer evaluating interface wrong type for \
    value expected got invalid string map int int64 float64 bool slice index out of range untyped can't cannot evaluate \
    field in over iterate incompatible types comparison illegal base64 data input byte YAML JSON yaml json parse on \
    converting to line did not find key found character that start any token mapping values are allowed this context \
    unknown anchor referenced escape could unmarshal unmarshaling while decoding into Go struct is forbidden User get \
    list resource API group the namespace cluster scope secrets configmaps unable apiresource from unstructured \
    end stream node content unexpected leading trailing UTF octet control characters";

/// Splits an error where it first names a template. Only what follows can quote that template's data.
fn after_template(message: &str) -> Option<(&str, &str)> {
    message.find("/templates/").map(|start| message.split_at(start))
}

impl PreparedDeploy<'_> {
    async fn public_words(&self, pass: &Pass<'_>) -> Option<PublicWords> {
        self.inputs().await.public_words(&pass.engine.cluster, &pass.snapshot, &pass.secrets).await
    }

    /// Why Helm cannot render the chart, as it may be shown.
    pub(super) async fn mask_render_error(&self, pass: &Pass<'_>, error: anyhow::Error) -> anyhow::Error {
        let message = format!("{error:#}");
        let Some((head, cause)) = after_template(&message) else { return error };
        let Some(public) = self.public_words(pass).await else { return error };
        let masked = public.mask(cause, WORDING);
        if masked == cause || self.fails_without_secrets(pass, cause).await {
            return error;
        }
        anyhow!("{head}{masked}")
    }

    /// An error about the `rendered` objects, as it may be shown.
    pub(super) async fn mask_object_error(
        &self,
        pass: &Pass<'_>,
        rendered: &Payload,
        error: anyhow::Error,
    ) -> anyhow::Error {
        let Some(public) = self.public_words(pass).await else { return error };
        let objects = [manifest::readable_objects(&rendered.manifest), rendered.hook_objects()].concat();
        let message = format!("{error:#}");
        let masked = public.private_in(objects.iter(), &pass.secrets).mask(&message);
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
            rendered.is_err_and(|error| format!("{error:#}").ends_with(cause))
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
