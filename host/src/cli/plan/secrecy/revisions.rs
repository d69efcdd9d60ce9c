//! Gathers the public forms of the revisions that a plan compares.

use std::sync::Arc;

use serde_json::Value;
use shturval_artifacts::{Archive, Repository};
use shturval_engine::repository::chart_of;
use shturval_engine::{Pass, PreparedDeploy, PublicObjects, PublicRevision, layered_values};
use shturval_helm::Capabilities;
use shturval_policy::release::{Release, Verb};
use shturval_sandbox::Selection;
use shturval_util::json::Values;

use super::known::Known;
use super::mask::Revision;
use super::plain::ChartText;
use super::stand_ins::StandIns;
use crate::cli::plan::scope::Scope;

/// Makes the public forms of one service's revisions.
pub struct Revisions<'a> {
    pub capabilities: &'a Capabilities,
    pass: &'a Pass<'a>,
    scope: &'a Scope<'a>,
    origin: Origin,
    stand_ins: StandIns<'a>,
}

/// What the stored revisions have been made with.
pub struct Origin {
    /// None if it cannot be opened.
    pub repository: Option<Arc<Repository>>,
    pub selection: Selection,
}

/// A revision that Helm has stored, with all that its public form is rendered from.
pub struct Stored<'a> {
    release: &'a Release,
    /// None if the repository does not have it any more.
    archive: Option<Arc<Archive>>,
    /// False if only the files say that this is its chart.
    is_trusted: bool,
    chart: Arc<ChartText>,
    public_values: Values,
    selection: Selection,
}

impl<'a> Revisions<'a> {
    pub fn new(pass: &'a Pass<'a>, scope: &'a Scope<'a>, capabilities: &'a Capabilities, origin: Origin) -> Self {
        Self { capabilities, pass, scope, origin, stand_ins: StandIns::new(scope, &pass.snapshot) }
    }

    /// The final values of a change, without secrets.
    pub async fn new_values(&mut self, prepared: &PreparedDeploy<'_>) -> Values {
        let Self { pass, scope, .. } = *self;
        let is_trusted = scope.distrust.trusts_repository(&pass.snapshot.service.spec.reponame);
        let chart = ChartText::of(Some(&**prepared.chart.archive()).filter(|_| is_trusted)).await;
        let Some(public) =
            self.stand_ins.snapshot(&chart).or((!pass.secrets.is_empty()).then(|| pass.snapshot.clone()))
        else {
            return prepared.event.values.clone();
        };
        let values = shturval_engine::public_values(pass, prepared, &public).await;
        values.unwrap_or_else(|_| self.stand_ins.for_all(&prepared.event.values))
    }

    /// `new` are the values that follow it, with their secrets and without.
    pub async fn stored<'b>(&mut self, release: &'b Release, new: [&Values; 2], known: &Known) -> Stored<'b> {
        let stored = self.with_chart(release).await;
        Stored { public_values: self.stand_ins.former(release, new, &stored.chart, known), ..stored }
    }

    /// The same, as yet without values.
    async fn with_chart<'b>(&self, release: &'b Release) -> Stored<'b> {
        let service = self.scope.as_before(&self.pass.snapshot.service);
        let fetch =
            async { chart_of(self.origin.repository.as_ref()?, &self.pass.engine.charts, service, release).await.ok() };
        let archive = fetch.await;
        let reponame = &service.spec.reponame;
        let is_trusted =
            self.scope.before.repos.contains_key(reponame) || self.scope.distrust.trusts_repository(reponame);
        let chart = match archive.as_deref().filter(|_| is_trusted) {
            None => self.stored_chart(release).await.unwrap_or_default(),
            archive => ChartText::of(archive).await,
        };
        Stored {
            release,
            archive,
            is_trusted,
            selection: self.origin.selection.clone(),
            public_values: Values::new(),
            chart: chart.into(),
        }
    }

    /// What Helm has kept of a revision's chart, which is all but the subcharts.
    async fn stored_chart(&self, release: &Release) -> anyhow::Result<ChartText> {
        Ok(ChartText::of_files(&self.pass.payload(release.revision).await?.chart_files()?))
    }

    /// The public forms of a change once more, for a chart that checks its values and refuses made-up words. A Secret's
    /// file of values then keeps its settings. Only a chart that is trusted may be given those.
    pub async fn with_settings(
        &mut self,
        prepared: &PreparedDeploy<'_>,
        current: Option<&Release>,
        known: &Known,
    ) -> PublicObjects {
        self.stand_ins.keeps_settings = true;
        let (pass, values) = (self.pass, &self.new_values(prepared).await);
        let (archive, verb) = (prepared.chart.archive(), prepared.deploy.verb());
        let new = PublicRevision { archive, values, verb, selection: &pass.selection, previous: None };
        let new = new.objects(pass, self.capabilities).await;
        let deployed = async {
            let stored = self.stored(current?, [&prepared.event.values, values], known).await;
            stored.inputs()?.objects(pass, self.capabilities).await.ok()
        };
        PublicObjects { new, deployed: deployed.await }
    }

    /// One side of a change that renders no chart. What the files still say of its values is public.
    pub async fn rendered(&mut self, release: &Release, known: &Known) -> Revision {
        let (Pass { snapshot, selection, .. }, mut stored) = (self.pass, self.with_chart(release).await);
        let real = layered_values(snapshot, selection).await.unwrap_or_default();
        let public = match self.stand_ins.snapshot(&stored.chart) {
            Some(public) => layered_values(&public, selection).await.unwrap_or_default(),
            None => real.clone(),
        };
        stored.public_values = self.stand_ins.former(release, [&real, &public], &stored.chart, known);
        let objects = async { stored.inputs()?.objects(self.pass, self.capabilities).await.ok() };
        stored.side(release.parsed_objects().collect(), objects.await)
    }
}

impl Stored<'_> {
    /// None without its chart.
    pub fn inputs(&self) -> Option<PublicRevision<'_>> {
        let verb = if self.release.is_upgrade { Verb::Upgrade } else { Verb::Install };
        Some(PublicRevision {
            archive: self.archive.as_ref()?,
            values: &self.public_values,
            verb,
            selection: &self.selection,
            previous: None,
        })
    }

    /// As one side of a change, with its `objects` and with what its [`Self::inputs`] have given.
    pub fn side(&self, objects: Vec<Value>, public_objects: Option<Vec<Value>>) -> Revision {
        Revision {
            number: self.release.revision,
            chart: self.chart.clone(),
            values: self.release.values.clone(),
            public_values: self.public_values.clone(),
            objects,
            public_objects: public_objects.filter(|_| self.is_trusted),
            is_restored: false,
        }
    }
}

/// Tells the pass where the new and the stored values have secrets, so that a confined plugin is given none.
pub async fn note_secret_places(pass: &Pass<'_>, scope: &Scope<'_>) {
    let Pass { snapshot, selection, secrets, .. } = pass;
    for revision in snapshot.history.live_revisions() {
        let stored = Value::from(revision.values.clone());
        let mut masked = stored.clone();
        secrets.mask_tree(&mut masked);
        secrets.add_places(&stored, &masked);
    }
    let Some(public) = StandIns::new(scope, snapshot).snapshot(&ChartText::default()) else { return };
    let real = snapshot.with_lost_nulls();
    let real = layered_values(real.as_ref().unwrap_or(snapshot), selection).await.unwrap_or_default();
    secrets.add_places(&real.into(), &layered_values(&public, selection).await.unwrap_or_default().into());
}
