"""`Fit`: what fitting a model returns."""

import dataclasses
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

import topica
from topica.corpus import Corpus, passages, stack
from topica.corpus.align import align
from topica.display.tables import WholeTable
from topica.fitted import adapters, fitting, migrations, parts, simulation, starts, storage
from topica.fitted.fitted_docs import FittedDocs
from topica.fitted.posterior import needs_program, sampled_chains, to_arviz
from topica.fitted.record import SHARES, Record, prior_name
from topica.fitted.spec import ModelSpec
from topica.fitted.topics import Topics
from topica.inference.mcmc.diagnostics import diagnose
from topica.inference.options import Options, check_integer
from topica.inference.posterior import draws
from topica.inference.posterior.factors import UNCONSTRAINED, Point
from topica.inference.runtime import memory
from topica.inference.svi.fold_in import fold_in
from topica.inference.tracing.axes import name_axes
from topica.inference.tracing.docs import CorpusStats
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.structure import float_type
from topica.inference.tracing.task import Task


class Fit(Topics):
    """A fitted model: its `Topics`, its posterior, and how the fit went.

    `Model.fit` and `topica.load` make these; the constructor is not public.
    """

    _recorded = True
    _fitted_as: tuple[Any, Any] | None = None  # precision and program identity; never saved

    def __init__(self, record: Record, model: ModelSpec | None, options: Options) -> None:
        cut = record.parents is not None
        super().__init__(
            record.topic_word,
            record.vocabulary,
            record.doc_topic,
            word_counts=record.word_counts,
            lengths=record.lengths
            if record.parents is None
            else np.bincount(record.parents, record.lengths),
            metadata=record.parent_metadata if cut else record.metadata,
            signed=record.signed,
        )
        # The arrays as recorded: scaling their rows again would change a loaded fit's last bits.
        self._topic_word, self._doc_topic = record.topic_word, record.doc_topic
        for array in (record.topic_word, record.doc_topic, *record.estimates.values()):
            array.flags.writeable = False
        self._record, self._model, self._options = record, model, options
        self._recipe, self._provenance = record.recipe, record.provenance
        self._lexicon = stack.lexicon(record.vocabulary, record.recipe, record.corpus_recipes)
        self._stats = CorpusStats(self._lexicon, record.lengths.mean())
        self._prior_columns = record.prior_columns
        self._has_uncertainty = not all(isinstance(f, Point) for f in record.factors.values())
        self.topic_names = self.default_topic_names()

    __iter__ = None  # or Python would iterate through __getitem__

    def __getstate__(self) -> dict[str, Any]:
        """A subclass may have kept `estimates`, whose read-only view cannot be pickled."""
        return {n: dict(x) if type(x) is MappingProxyType else x for n, x in vars(self).items()}

    def __getitem__(self, name: str) -> "Fit":
        """Of a fit to several corpora, one's part: an ordinary fit over its words and documents."""
        if not (names := self._record.corpus_recipes):
            raise TypeError("only a fit to several corpora has parts, and this is a fit to one")
        if not isinstance(name, str) or name not in names:
            raise ValueError(f"there is no corpus {name!r}; this fit has {list(names)}")
        return PartFit(self, name)

    @property
    def model(self) -> Any:
        """A copy of the `Model` that was fitted."""
        if self._model is None:
            raise ValueError(
                "this needs the model's program, which a saved fit does not hold; "
                "use topica.load(path, program=...)"
            )
        return self._model._replace()

    @property
    def doc_topic(self) -> np.ndarray:
        """Each document's topic shares, (D, K), read-only."""
        return self._record.doc_topic

    @property
    def estimates(self) -> Mapping[str, np.ndarray]:
        """The value of each latent, param and deterministic site; local ones by document.

        Posterior means, but a Gaussian fitted in unconstrained space gives its centre.
        """
        return MappingProxyType(self._record.estimates)

    @cached_property
    def fitted_docs(self) -> FittedDocs:
        """The fitted documents' covariates and totals, under the names that `Docs` gives them."""
        return FittedDocs(self._record, self._lexicon)

    @property
    def history(self) -> pd.DataFrame:
        """The `objective` of each pass: the ELBO, or for a mode the log joint. Higher is better."""
        return self._record.history.copy()

    @property
    def converged(self) -> bool:
        """Whether the stopping rule was met; for a sampler, whether its diagnostics passed."""
        return self._record.converged

    @property
    def stop_reason(self) -> str:
        return self._record.stop_reason

    @property
    def plan(self) -> pd.DataFrame:
        """Each site's `scope`, `prior` and `route`, and the `reason` if it is not the fastest.

        After Gibbs sampling, `route` is how SVI started it, and `sampler` is the site's update.
        """
        return WholeTable(self._record.plan.copy())

    @property
    def priors(self) -> dict[str, Any]:
        """The value of each prior's setting, whether it was given, a default, or learned.

        A learned one is a posterior mean after sampling, and else the value that SVI used.
        """
        record, settings = self._record, self._provenance["settings"]
        priors = {name: x for name, x in settings.items() if isinstance(x, float)}
        learned = self._provenance["hyperparameters"]
        if self._provenance["programs"] == 1 and self._provenance["built_in"]:
            learned, rules = migrations.first_hyperparameters(self.model, record)
            priors = rules | priors
        values = {name: record.estimates[name].astype(float) for name in learned}
        return priors | {name: x if x.ndim else float(x) for name, x in values.items()}

    @property
    def diagnostics(self) -> pd.DataFrame:
        """How well a sampler mixed, by site: `r_hat`, and the effective sample sizes of its draws.

        `r_hat` is the 99th percentile over a site's values, and should be under 1.05. `ess` is
        their median and `ess_low` their first percentile. One chain's halves are compared.
        """
        if not self._is_sampled:
            raise AttributeError("only a sampled fit has diagnostics, and this one is from SVI")
        rows = {name: diagnose(x) for name, x in sampled_chains(self._record).items()}
        return pd.DataFrame(rows.values(), pd.Index(list(rows), name="site"))

    def default_topic_names(self) -> list[str]:
        """The K names with which a fit starts. A subclass may label its topics here."""
        return [f"topic_{k}" for k in range(self.num_topics)]

    def count_statistics(self, corpus: Corpus) -> dict[str, np.ndarray]:
        """Arrays that a subclass's results need of the counts, by name. There are none here.

        It is called once, with the fitted rows. They are saved, for `fitted_docs.statistic`.
        """
        return {}

    def self_check(
        self,
        formula: str | None = None,
        num_simulations: int = 20,
        *,
        metadata: pd.DataFrame | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """What refits recover of corpora simulated from this fit, as `topica.self_check` does."""
        return topica.self_check(self, formula, num_simulations, metadata=metadata, seed=seed)

    def transform(self, new: Any, *, text: str | None = None) -> np.ndarray:
        """Topic shares of new documents, (N, K), one row for each input.

        `new` is a sequence of texts, a DataFrame with them in the column `text` (by default
        "text"), or a Corpus. Texts are counted as the fitted ones were, and the words of a corpus
        without texts are matched by name. Observed outcomes are neither needed nor used. A
        document with no known word gets the prior's shares, and a warning.
        """
        model, record = self.model, self._record
        if record.corpus_recipes and not (isinstance(new, Corpus) and stack.COLUMN in new.metadata):
            raise ValueError(
                "this is a fit to several corpora; say which the new documents are like, as in "
                f"fit[{next(iter(record.corpus_recipes))!r}].transform(new)"
            )
        documents = align(new, record.vocabulary, record.recipe, text)
        if not len(documents):
            return np.zeros((0, self.num_topics))
        rows, parents = model._prepared(documents)
        plan = self._plan(new=rows.metadata)
        outputs = adapters.DEFAULT_SITES if model.adapter is None else record.estimates
        sites = fold_in(plan, record.factors, record.estimates, rows, outputs)
        shares = adapters.adapt(model.adapter, sites, record.signed)[1]
        return passages.pooled(shares, parents, rows.counts.sum(1))

    def draws(self, num_samples: int, seed: int = 0) -> dict[str, np.ndarray]:
        """Posterior draws of each latent and deterministic site, draws first.

        A sampled fit gives its kept draws in a seeded order, and repeats them if asked for more.
        Deterministic sites that read the counts, which a fit does not keep, are left out.
        """
        count, record = check_integer("num_samples", num_samples), self._record
        size = 16 * count * sum(x.size for x in record.estimates.values())
        memory.require(size, f"keeping {count:,} draws", "ask for fewer", memory.host_available())
        samples = list(itertools.islice(self._draws(seed), count))
        names = [name for name in samples[0] if record.kinds[name] != "param"]
        return {name: np.stack([draw[name] for draw in samples]) for name in names}

    def site_draws(
        self, sites: Iterable[str], num_samples: int, seed: int = 0, *, row: Any = None
    ) -> dict[str, np.ndarray]:
        """As `draws`, for the named sites alone: far cheaper where the others are large.

        A param repeats its estimate. With `row`, only that index of each site's first axis is
        drawn, such as one topic of a (K, V) site; a tuple indexes its first few axes.
        """
        count, seed = check_integer("num_samples", num_samples), check_integer("seed", seed, 0)
        record, names = self._record, [sites] if isinstance(sites, str) else list(sites)
        if unknown := [name for name in names if name not in record.kinds]:
            raise ValueError(f"there is no site {unknown[0]!r}; this fit has {list(record.kinds)}")
        if any(needs_program(record, name, row) for name in names):
            stream, index = self._draws(seed), ... if row is None else row
        else:
            factors = {name: record.factors[name] for name in names}
            for i in () if row is None else np.atleast_1d(row):
                factors = {name: draws.one_row(factor, i) for name, factor in factors.items()}
            stream, index = draws.factor_draws(factors, set(record.local), seed), ...
        samples: dict[str, list[np.ndarray]] = {name: [] for name in names}
        for draw in itertools.islice(stream, count):
            for name in samples:
                if name not in draw:
                    raise ValueError(f"site {name!r} reads the counts, which a fit does not keep")
                samples[name].append(np.array(np.asarray(draw[name])[index]))
        return {name: np.stack(values) for name, values in samples.items()}

    def to_arviz(self, num_samples: int = 200, seed: int = 0) -> Any:
        """The posterior for ArviZ, with dimensions `topic`, `word` and `document`.

        A sampled fit gives its chains, and an SVI fit one chain of `num_samples` draws.
        """
        record = self._record
        if not self._is_sampled:
            chains = {name: x[None] for name, x in self.draws(num_samples, seed).items()}
        else:
            chains = sampled_chains(record)
        axes = None
        if self._model is not None:
            axes = name_axes(self._task(), self._plan())
        return to_arviz(record, chains, axes)

    def simulate(self, seed: int = 0) -> Corpus:
        """Draw new words, and new outcomes, for the fitted documents from the posterior.

        The result's `truth` holds the posterior draw that made it.
        """
        plan, record = self._plan(), self._record
        given = {n: x for n, x in next(self._draws(seed)).items() if plan.sites[n].free}
        drawn = simulation.corpus(
            plan, record.vocabulary, record.metadata, record.lengths, given, seed
        )
        drawn._sides = record.corpus_recipes
        return passages.rejoined(drawn, record.parents, record.parent_metadata)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, that `topica.load` opens without the corpus.

        It holds the ids, the covariates that the model read, and the text recipe: no text, and
        of the counts only the total of each word and of each document, and the few statistics that
        results need. In a cluster, only process 0 writes.
        """
        storage.write(path, self._record, self.topic_names)

    @property
    def _unshrunk_shares(self) -> np.ndarray | None:
        return self._record.statistics.get(SHARES)

    @property
    def _is_sampled(self) -> bool:
        return self._record.diverging is not None

    @property
    def _prior_design(self) -> np.ndarray | None:
        """The design matrices in the prior on the documents' shares, side by side: (D, P)."""
        record = self._record
        designs = [
            covariate.encode(record.metadata)
            for covariate in record.covariates.values()
            if covariate.kind == "design" and set(covariate.columns) <= record.prior_columns
        ]
        return np.hstack(designs) if designs and record.parents is None else None

    def _as_fitted(self) -> ModelSpec:
        return migrations.as_fitted(self.model, self._record)

    def _task(self) -> Task:
        general = self._provenance.get("general_route", "")
        return dataclasses.replace(self._as_fitted()._task(self._stats), general=general)

    def _plan(self, new: pd.DataFrame | None = None) -> Plan:
        """For the fitted documents; or, without the outcomes, for those whose metadata is `new`."""
        record = self._record
        shape = len(record.lengths), len(record.vocabulary)
        seen = [record.metadata] if new is None else [record.metadata, new]
        plan = self._task().plan(shape, record.covariates, None, new is not None, seen)
        now = {
            name: shape[:1] * site.local + site.shape
            for name, site in plan.sites.items()
            if site.kind != "observed"
        }
        then = {name: value.shape for name, value in record.estimates.items()}
        if now != then:
            raise ValueError(f"the program has sites {now}, but the one that was fitted had {then}")
        for name, prior in record.plan["prior"].items():
            if (given := prior_name(plan.sites[name])) != prior:
                raise ValueError(f"site {name!r} is a {given}, but it was fitted as a {prior}")
        precision, identity = self._fitted_as or (None, None)
        if identity and precision == float_type() and identity != plan.structure.identity:
            warnings.warn(
                "The program has changed since this fit, perhaps through a global variable, and "
                "is used as it is now. Pass such values with settings= to keep them with the fit.",
                stacklevel=3,
            )
        return plan

    def _draws(self, seed: int) -> Iterator[dict[str, np.ndarray]]:
        record = self._record
        factors = {name: f for name, f in record.factors.items() if name in record.kinds}
        samples = draws.factor_draws(factors, set(record.local), check_integer("seed", seed, 0))
        raw = any(isinstance(factor, UNCONSTRAINED) for factor in factors.values())
        if not raw and len(factors) == len(record.kinds):
            return samples
        plan = self._plan()
        data = simulation.empty_data(plan, record.metadata, len(record.vocabulary))
        # No site holds the groups' topics, so compiled code never builds them.
        data = dataclasses.replace(data, group_limit=data.num_docs)
        block = draws.wordless(data, record.lengths, data.num_docs).blocks[0]
        return draws.completed(plan, block, factors, samples)

    def _topic_draws(self, num_samples: int, seed: int) -> Iterator[tuple[np.ndarray, Any]]:
        if not self._has_uncertainty:
            yield from super()._topic_draws(num_samples, seed)
            return
        has_model = self._provenance["needs_model"] or self._model
        adapter = self._as_fitted().adapter if has_model else None
        for draw in itertools.islice(self._draws(seed), num_samples):
            topics, shares = adapters.adapt(adapter, {**self.estimates, **draw}, self._signed)
            yield topics, passages.pooled(shares, self._record.parents, self._record.lengths)

    def _refit(
        self, corpus: Corpus, seed: int | None = None, init: Any = None, *, sample: bool = False
    ) -> "Fit":
        """The same model and options on another corpus, without a progress bar.

        It stops after SVI, unless `sample` is set and this fit was sampled.
        """
        method = self._options.method if sample and self._is_sampled else "svi"
        options = dataclasses.replace(self._options, method=method, progress=False, checkpoint=None)
        if init is None and self._provenance["options"]["init"] in starts.NAMES:
            init = self._provenance["options"]["init"]
        return fitting.fit(self.model._replace(seed=seed), corpus, options, init)


class PartFit(Fit):
    """``fit[name]``: the topics over one corpus's words, and the shares of its documents.

    Its topic names, history and posterior are the stacked fit's, so the sites of `estimates`,
    `draws` and `to_arviz` cover all the corpora.
    """

    def __init__(self, stacked: Fit, name: str) -> None:
        self._stacked, self._name, topic_names = stacked, name, stacked.topic_names
        self._part = parts.Part.of(stacked._record, name)
        super().__init__(self._part.record(stacked._record), stacked._model, stacked._options)
        self.topic_names = topic_names

    @property
    def _topic_names(self) -> Any:
        return self._stacked._topic_names

    @_topic_names.setter
    def _topic_names(self, names: Any) -> None:
        self._stacked._topic_names = names

    def transform(self, new: Any, *, text: str | None = None) -> np.ndarray:
        """Topic shares of new documents like this corpus's, (N, K), as in `Fit.transform`."""
        documents = align(new, self.vocabulary, self._recipe, text)
        shares = self._stacked.transform(
            stack.placed(documents, self._name, self._stacked.vocabulary)
        )
        return self._part.topics(self._stacked.topic_word, shares)[1]

    def draws(self, num_samples: int, seed: int = 0) -> dict[str, np.ndarray]:
        """The stacked fit's draws."""
        return self._stacked.draws(num_samples, seed)

    def site_draws(
        self, sites: Iterable[str], num_samples: int, seed: int = 0, *, row: Any = None
    ) -> dict[str, np.ndarray]:
        """The stacked fit's draws of these sites."""
        return self._stacked.site_draws(sites, num_samples, seed, row=row)

    def to_arviz(self, num_samples: int = 200, seed: int = 0) -> Any:
        """The stacked fit's posterior."""
        return self._stacked.to_arviz(num_samples, seed)

    def simulate(self, seed: int = 0) -> Corpus:
        """This corpus's part of the stacked fit's simulation, whose `truth` it keeps."""
        simulated = self._stacked.simulate(seed)
        part = stack.unstack(simulated, self._name)
        part.truth = simulated.truth
        return part

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stacked fit, marked so that `topica.load` returns this part of it."""
        storage.write(path, self._stacked._record, self.topic_names, self._name)

    def _plan(self, new: pd.DataFrame | None = None) -> Any:
        return self._stacked._plan(new)

    def _topic_draws(self, num_samples: int, seed: int) -> Iterator[tuple[np.ndarray, Any]]:
        for topic_word, doc_topic in self._stacked._topic_draws(num_samples, seed):
            yield self._part.topics(topic_word, doc_topic[self._part.rows])

    def _refit(
        self, corpus: Corpus, seed: int | None = None, init: Any = None, *, sample: bool = False
    ) -> Fit:
        raise ValueError(
            f"This is the {self._name!r} part of a fit to several corpora, and cannot be refitted "
            "to one alone. Refit them all with other seeds, and give compare reseed_fits=."
        )
