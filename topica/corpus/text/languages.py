"""Language names, stop words and stemmers."""

from collections.abc import Callable

_NAMES = dict(
    pair.split(":")
    for pair in """
    ar:arabic bg:bulgarian ca:catalan cs:czech da:danish de:german el:greek en:english
    eo:esperanto es:spanish et:estonian eu:basque fa:persian fi:finnish fr:french ga:irish
    gu:gujarati he:hebrew hi:hindi hu:hungarian hy:armenian id:indonesian it:italian ja:japanese
    ko:korean lt:lithuanian ms:malaysian nb:norwegian ne:nepali nl:dutch no:norwegian pl:polish
    pt:portuguese ro:romanian ru:russian sk:slovak sr:serbian sv:swedish ta:tamil tr:turkish
    uk:ukrainian vi:vietnamese yi:yiddish zh:chinese
    """.split()  # noqa: SIM905
)

# Function words only. The packaged English lists also remove "state", "bill" and "research".
_DETERMINERS = """
    a all an another any both each either enough every few fewer least less many more most much
    neither no none other others own same several some such that the these this those various
"""
_PRONOUNS = """
    anybody anyone anything everybody everyone everything he her hers herself him himself his i it
    its itself me my myself nobody nothing oneself our ours ourselves she somebody someone something
    thee their theirs them themselves they thou thy us we what whatever which whichever who whoever
    whom whose ye you your yours yourself yourselves
"""
_AUXILIARIES = """
    am are be became become becomes been being can cannot could did do does doing done get gets
    getting got had has have having is let made make makes may might must ought said say says shall
    should was were will would
"""
_CONTRACTIONS = """
    ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't he'd he'll he's here's
    how's i'd i'll i'm i've isn't it'd it'll it's let's mustn't shan't she'd she'll she's shouldn't
    that'll that's there's they'd they'll they're they've wasn't we'd we'll we're we've weren't
    what's where's who'd who'll who's who've won't wouldn't you'd you'll you're you've could've
    should've would've
"""
# As typed in surveys and posts. Those that spell another word (well, ill, shed) are left in.
_BARE_CONTRACTIONS = """
    aint arent cant couldnt didnt doesnt dont gonna hadnt hasnt havent im isnt ive shouldnt thats
    theres theyre theyve wasnt werent weve whats wont wouldnt youre youve ll re ve
"""
_LINKS = """
    about above across after against along although amid among amongst and around as at because
    before behind below beside besides between beyond but by despite down during except for from if
    in inside into like nor of off on onto or out over per since so than though through throughout
    till to toward towards under unless unlike until unto up upon versus via whereas whether while
    whilst with within without
"""
_ADVERBS = """
    again ago almost already also always anyway away else even ever further furthermore hence here
    hereafter hereby herein heretofore herewith hitherto how however indeed instead just maybe
    meanwhile moreover never nevertheless not now often once only otherwise perhaps quite rather
    really sometimes somewhat soon still then there thereafter thereby therefore therein thereof
    thereon thereto thus too very well when whenever where whereby wherein wherever why yes yet
"""
_NUMBERS = "one ones two three four five six seven eight nine ten"
_ABBREVIATIONS = "a.m e.g etc i.e mr mrs ms p.m vs b c d e f g h j k l m n o p q r s t u v w x y z"
ENGLISH = frozenset(
    f"{_DETERMINERS} {_PRONOUNS} {_AUXILIARIES} {_CONTRACTIONS} {_BARE_CONTRACTIONS} {_LINKS} "
    f"{_ADVERBS} {_NUMBERS} {_ABBREVIATIONS}".split()
)
# What splitting at apostrophes leaves, and the packaged lists lack.
_FRAGMENTS = {
    "catalan": "d l m n s t",
    "french": "aujourd hui jusqu lorsqu puisqu quelqu",
    "italian": "d quest",
}


def language_name(language: object) -> str:
    """The English name of a language given by name or ISO 639-1 code."""
    if not isinstance(language, str):
        raise TypeError(f"language must be a name such as 'spanish', or None; got {language!r}.")
    name = _NAMES.get(language.lower(), language.lower())
    if name not in _NAMES.values():
        raise ValueError(
            f"Unknown language {language!r}. Choose from {', '.join(sorted(set(_NAMES.values())))}"
            "; for any other, pass language=None and your own stopwords=[...]."
        )
    return name


def stopwords_for(language: str) -> list[str]:
    """The default stop words of a language."""
    if language == "english":
        return sorted(ENGLISH)
    import stop_words

    if language not in stop_words.AVAILABLE_LANGUAGES:
        raise ValueError(
            f"There is no stop-word list for {language}. Pass stopwords=[...] or stopwords=None."
        )
    return [*stop_words.get_stop_words(language), *_FRAGMENTS.get(language, "").split()]


def stemmer_for(language: str | None) -> Callable[[str], str]:
    """The Snowball stemmer of a language (Porter 2001)."""
    import snowballstemmer

    if language not in snowballstemmer.algorithms():
        raise ValueError(
            f"There is no stemmer for language={language!r}. Pass stem=False, or choose from "
            f"{', '.join(sorted(set(snowballstemmer.algorithms()) & set(_NAMES.values())))}."
        )
    return snowballstemmer.stemmer(language).stemWord
