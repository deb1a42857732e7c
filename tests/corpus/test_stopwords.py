import warnings

import pandas as pd
import pytest

from topica import Corpus
from topica.corpus.text.languages import _NAMES, stopwords_for
from topica.corpus.text.recipe import Recipe

# Model-written and model-labelled: the words in brackets are those that must stay.
SENTENCES = {
    "arabic": "[الدولة] لم تكن في هذا [العمل] مع [الحكومة] أو [الشعب]",
    "armenian": "[պետությունը] և [աշխատանքը] մեզ համար շատ [թանկ] են",
    "basque": "[estatua] eta [lana] ez dira guretzat oso [garrantzitsuak]",
    "bulgarian": "[държавата] и [работата] не са за всички в този [град]",
    "catalan": "l'[estat] i el [treball] no són per a tots els que [viuen] amb el [govern]",
    "chinese": "我们 的 [国家] 和 [工作] 都 在 这个 [问题] 之 [上面]",
    "czech": "[stát] a [práce] nejsou pro všechny, kteří [žijí] ve [městě]",
    "danish": "[staten] og [arbejde] er ikke for alle, som [bor] i den [by]",
    "dutch": "de [staat] en het [werk] zijn niet voor ons in deze [stad]",
    "english": "The [state] and its [work] are not for those who [live] under this [bill]",
    "esperanto": "la [ŝtato] kaj la [laboro] ne estas por ĉiuj en tiu [urbo]",
    "estonian": "[riik] ja [töö] ei ole selle [linna] [asi], aga see on meie oma",
    "finnish": "[valtio] ja [työ] eivät ole vain sitä, mutta se on [hyvä] [asia]",
    "french": "L'[état] et le [travail] ne sont pas pour ceux qui ont la [force] du [droit]",
    "german": "Der [staat] und die [arbeit] sind nicht für alle, die in dieser [zeit] [leben]",
    "greek": "Το [κράτος] και η [εργασία] δεν είναι για όλους σε αυτή την [πόλη]",
    "gujarati": "[રાજ્ય] અને [કામ] આ [શહેર] માટે નથી પણ તે છે",
    "hebrew": "[המדינה] היא לא של כל [אדם] אבל זה גם על [עבודה]",
    "hindi": "[राज्य] और [काम] इस [शहर] के लिए नहीं है",
    "hungarian": "az [állam] és a [munka] nem csak egy [város], hanem ez is",
    "indonesian": "[negara] dan [pekerjaan] itu tidak untuk kami yang ada di [kota] [kecil] ini",
    "irish": "tá an [stát] agus an [obair] ag na [daoine] sa [chathair] seo",
    "italian": "Lo [stato] e il [lavoro] non sono per chi è nell'[anno] del [governo]",
    "japanese": "この [国] の [仕事] は [問題] で は ない が それ も ある",
    "korean": "그리고 이 [국가] 의 [일] 은 그 [사람] 에게 [문제]",
    "lithuanian": "[valstybė] ir [darbas] yra ne tik apie tai, kad jie [gyvena]",
    "malaysian": "[negara] dan [kerja] itu bukan untuk kami yang ada di [bandar] ini",
    "nepali": "[राज्य] र [काम] यो [सहर] को लागि हो तर त्यो पनि छैन",
    "norwegian": "[staten] og [arbeid] er ikke for alle som [bor] i denne [byen]",
    "persian": "[دولت] و [کار] برای این [مردم] که در آن [شهر] هستند نیست",
    "polish": "[państwo] i [praca] nie są dla tych, którzy [żyją] w tym [roku]",
    "portuguese": "O [estado] e o [trabalho] não são para os que têm o [poder] neste [sistema]",
    "romanian": "[statul] şi [munca] nu sunt pentru cei care [trăiesc] în acest [oraș]",
    "russian": "[государство] и [работа] не для тех, кто был в этом [мире] всю [жизнь]",
    "serbian": "[држава] и [рад] нису за све, ali [grad] je u tome",
    "slovak": "[štát] a [práca] nie sú pre tých, ktorí [žijú] v tomto [meste]",
    "spanish": "El [estado] y el [trabajo] no son para los que están en el [poder] este [tiempo]",
    "swedish": "[staten] och [arbete] är inte för alla som [bor] i denna [stad]",
    "tamil": "இந்த [அரசு] மற்றும் அந்த [வேலை] ஒரு [நகரம்] இல்லை",
    "turkish": "Şu [devlet] ve bu [iş] için nasıl bir [zaman] mı, bazı [insanlar] gibi",
    "ukrainian": "[держава] і [робота] не для тих, хто був у цьому [році]",
    "vietnamese": "[nhà_nước] và [công_việc] của những [người] này không là [vấn_đề]",
    "yiddish": "די [מדינה] און דער [שטאָט] איז ניט מיט אונדז",
}
TEXT = "Taxes rose; taxation and trams worry New York's taxpayers #transit"
WORDS = {"taxes", "rose", "taxation", "trams", "worry", "new", "york", "taxpayers", "transit"}


@pytest.mark.parametrize("language", sorted(set(_NAMES.values())))
def test_a_language_loses_its_function_words_and_no_others(language):
    sentence = SENTENCES[language]
    kept = [part.partition("]")[0] for part in sentence.split("[")[1:]]
    assert Recipe.build(language).tokenize(sentence.replace("[", "").replace("]", "")) == kept


@pytest.mark.parametrize("language", sorted(set(_NAMES.values())))
def test_every_entry_of_a_list_removes_itself(language):
    """A mis-encoded entry, or one with stray quotation marks, does not."""
    assert Recipe.build(language).tokenize(" , ".join(stopwords_for(language))) == []


@pytest.mark.parametrize(
    ("entries", "removed"),
    [
        (["\ufeffTaxes\r\n", "\n", "# my list\n", " trams "], "taxes trams"),
        (pd.DataFrame({"word": ["rose", None]}), "rose"),
        (pd.Series(["rose", None]), "rose"),
        (["#transit"], "transit"),
        (["TAX*", "tram?"], "taxes taxation taxpayers trams"),
        (["New York"], "new york"),
        (["new_york"], "new york"),
    ],
)
def test_entries_as_people_give_them(entries, removed):
    with warnings.catch_warnings(action="error"):
        corpus = Corpus.from_texts([TEXT], extra_stopwords=entries)
    assert WORDS - set(corpus.vocabulary) == set(removed.split())


@pytest.mark.parametrize("entry", ["worri", "worry"])
def test_a_stem_or_its_word_removes_it(entry):
    assert "worri" in Corpus.from_texts([TEXT], stem=True).vocabulary
    assert "worri" not in Corpus.from_texts([TEXT], stem=True, extra_stopwords=[entry]).vocabulary


def test_a_phrase_is_removed_only_whole():
    corpus = Corpus.from_texts(["New York has new trams"], extra_stopwords=["new york"])
    assert corpus.vocabulary == ["new", "trams"] and corpus.counts.sum() == 2


def test_entries_that_match_nothing_are_named():
    entries = ["rose", "tulip", "bus*", "old york"]
    with pytest.warns(UserWarning, match=r"3 of your stop words .*'bus\*', 'old york', 'tulip'\."):
        Corpus.from_texts([TEXT], extra_stopwords=entries)
    with pytest.warns(UserWarning, match="1 of your stop words .*'tulip'"):
        corpus = Corpus.from_tokens([["Oak", "oaks", "elm"]], stopwords=["oak*\n", "tulip"])
    assert corpus.vocabulary == ["Oak", "elm"]
