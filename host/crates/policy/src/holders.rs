//! Which service has which release. Of two that name the same one, the later must not touch it.

use std::collections::HashMap;

use shturval_api::{Blocker, Mode, Reason, Service, resource_version, rules};

use crate::release::ReleaseName;

/// The releases that services have taken in this process. Across a restart, the services' labels say the same.
#[derive(Default)]
pub struct Holders(HashMap<ReleaseName, String>);

impl Holders {
    /// The service that has taken this release.
    pub fn of(&self, release: &ReleaseName) -> Option<&str> {
        self.0.get(release).map(String::as_str)
    }

    /// Gives the release to the service in place of any other, or says why it may not have it.
    /// `services` are all that there are.
    pub fn take<'a>(
        &mut self,
        release: &ReleaseName,
        service: &'a Service,
        services: impl IntoIterator<Item = &'a Service>,
    ) -> Result<(), Blocker> {
        self.let_go(service.name());
        // Its own name may be that of a release which it does not mean.
        if let Some(invalid) = service.wanted_release_name().err().filter(|_| !service.is_located()) {
            return Err(Blocker::new(Reason::ErrConvertParams, invalid));
        }
        let rivals = services.into_iter().filter(|other| release.is_of(other));
        let first = rivals.chain([service]).min_by_key(|it| seniority(it, release)).map(Service::name);
        if let Some(holder) = self.of(release).or(first).filter(|holder| *holder != service.name()) {
            return Err(Blocker::new(Reason::ReleaseConflict, rules::release_conflict(service, holder)));
        }
        self.0.insert(release.clone(), service.name().into());
        Ok(())
    }

    /// Frees the release of a service.
    pub fn let_go(&mut self, service: &str) {
        self.0.retain(|_, holder| holder != service);
    }
}

/// Whether a service that has no release names this one, and wants it to exist.
pub fn waits_for(service: &Service, release: &ReleaseName) -> bool {
    !service.is_located() && release.is_of(service) && !service.is_deleted() && service.mode() != Mode::Absent
}

/// Lower goes first: a service that is known to have the release, then the older. One that is not stored yet is last.
fn seniority<'a>(service: &'a Service, release: &ReleaseName) -> impl Ord + 'a {
    let has_it = service.is_located() && release.is_of(service);
    let created = service.metadata.creation_timestamp.as_ref().map(|time| time.0);
    (!has_it, created.is_none(), created, resource_version(&service.metadata), service.name())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use k8s_openapi::jiff::Timestamp;
    use kube::ResourceExt;
    use shturval_api::names;

    use super::*;

    fn naming(release: &str, name: &str, created: Option<i64>) -> Service {
        let mut service = Service::new(name, Default::default());
        service.spec.namespace = "home".into();
        service.annotations_mut().insert(names::WANTED_RELEASE.into(), release.into());
        service.metadata.creation_timestamp = created.map(|second| Time(Timestamp::from_second(second).unwrap()));
        service
    }

    #[test]
    fn a_release_goes_to_the_service_that_has_it_or_else_to_the_older() {
        let release = ReleaseName::new("home", "web");
        let (old, young, unstored) =
            (naming("web", "z", Some(1)), naming("web", "b", Some(2)), naming("web", "a", None));
        for (first, later) in [(&old, &young), (&young, &unstored), (&release.noted_on(&young), &old)] {
            let mut holders = Holders::default();
            let refusal = holders.take(&release, later, [first, later]).unwrap_err();
            assert_eq!(refusal.reason, Reason::ReleaseConflict);
            assert_eq!(holders.take(&release, first, [first, later]), Ok(()));
        }
    }

    #[test]
    fn a_release_that_is_taken_stays_so_until_it_is_let_go() {
        let (release, mut holders) = (ReleaseName::new("home", "web"), Holders::default());
        let (old, young) = (naming("web", "a", Some(1)), naming("web", "b", Some(2)));
        assert!(holders.take(&release, &young, []).is_ok() && holders.take(&release, &old, [&young]).is_err());
        holders.let_go("b");
        assert!(holders.take(&release, &old, []).is_ok());
    }

    #[test]
    fn an_invalid_name_takes_no_release() {
        for name in ["", "Web", "a_b", "a..b", "-a", "a,owner=x", &"a".repeat(54)] {
            let service = naming(name, "web", None);
            let refusal = Holders::default().take(&ReleaseName::of(&service), &service, []).unwrap_err();
            assert_eq!(refusal.reason, Reason::ErrConvertParams, "{name}");
        }
    }
}
