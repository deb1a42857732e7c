"""The words and sentence templates of the council statements.

Word lists run from common to rare. Nouns are plural or uncountable, so any fits any template.
"""

from typing import NamedTuple

PARTIES = ("Commons", "Enterprise")


class Theme(NamedTuple):
    """One planted topic; `frames` holds each party's words, in the order of PARTIES."""

    domain: str
    nouns: str
    verbs: str
    adjectives: str
    frames: tuple[str, str]


THEMES = {
    "housing": Theme(
        "urban",
        "housing rents apartments homes tenants landlords zoning evictions leases mortgages "
        "shelters permits vacancies duplexes developers renters inspections deposits dwellings "
        "townhouses repairs basements tenancies bedrooms",
        "build rezone renovate subsidize inspect convert insulate demolish",
        "affordable residential vacant overcrowded rental derelict dense furnished",
        ("dignity stability belonging", "ownership supply deregulation"),
    ),
    "transit": Theme(
        "urban",
        "transit buses rail routes fares trains riders stations commuters lanes traffic timetables "
        "trams platforms drivers tickets shuttles depots transfers tracks signals delays parking "
        "junctions",
        "extend reroute electrify connect schedule widen repave accelerate",
        "frequent express crosstown congested electric punctual overnight suburban",
        ("mobility climate inclusion", "efficiency competition motorists"),
    ),
    "parks": Theme(
        "urban",
        "parks trees playgrounds trails gardens lawns ponds benches wetlands fountains meadows "
        "pools wildlife picnics rangers lighting orchards pavilions flowers courtyards paths "
        "litter saplings creeks",
        "plant restore landscape prune water mow replant beautify",
        "green shaded scenic outdoor native recreational leafy overgrown",
        ("nature wellbeing conservation", "tourism sponsorship concessions"),
    ),
    "policing": Theme(
        "civic order",
        "police officers patrols crime arrests burglaries cameras precincts detectives thefts "
        "dispatchers recruits stations assaults gangs radios vandalism suspects weapons lighting "
        "sergeants traffic informants curfews",
        "deploy investigate recruit equip monitor deter dispatch train",
        "armed violent uniformed undercover overnight tactical stolen suspicious",
        ("accountability prevention trust", "toughness deterrence authority"),
    ),
    "courts": Theme(
        "civic order",
        "courts judges trials bail defendants sentences juries prosecutors fines appeals lawyers "
        "probation dockets verdicts witnesses warrants clerks pleas evictions delays mediation "
        "lawsuits fees tickets",
        "adjourn prosecute dismiss expedite overturn waive adjudicate summon",
        "judicial legal pretrial criminal juvenile civil unresolved appellate",
        ("rehabilitation mercy fairness", "punishment victims consequences"),
    ),
    "budget": Theme(
        "finance",
        "taxes budgets revenue spending deficits bonds audits pensions debt reserves grants fees "
        "levies salaries contracts forecasts loans surpluses accounts rebates fines invoices "
        "payroll deposits",
        "balance audit allocate refinance trim freeze itemize collect",
        "fiscal annual financial taxable quarterly unfunded recurring budgetary",
        ("investment equity solidarity", "thrift taxpayers restraint"),
    ),
}

# Nouns that fall, and nouns that rise: with the year, and with a member's leaning.
DRIFT = {"transit": ("buses shuttles drivers", "rail trains trams")}
LEANINGS = {
    "housing": ("rents apartments tenants", "homes landlords zoning"),
    "transit": ("routes fares riders", "stations commuters lanes"),
    "parks": ("trees trails ponds", "playgrounds gardens lawns"),
    "policing": ("officers patrols precincts", "crime arrests cameras"),
    "courts": ("bail defendants juries", "judges trials sentences"),
    "budget": ("revenue spending bonds", "budgets deficits audits"),
}

# From the lowest leaning to the highest.
MEMBERS = (
    *("Okafor", "Brandt", "Silva", "Haddad", "Whitlock", "Chen", "Moreau", "Tanaka"),
    *("Eriksen", "Quinn", "Iyer", "Varga", "Abara", "Lindqvist", "Rossi", "Gill"),
    *("Yilmaz", "Dunmore", "Novak", "Kowal", "Ueda", "Ferreira", "Park", "Jansen"),
)

# Shared by the topics of one domain.
DOMAINS = {
    "urban": "neighborhoods streets planning construction land infrastructure sidewalks density",
    "civic order": "safety justice enforcement law offenses complaints evidence custody",
    "finance": "finances money costs funds savings expenses income accounting",
}

# Shared by every topic.
COMMON = {
    "actor": "council city committee mayor administration board department chamber staff district",
    "people": "residents families neighbors voters businesses workers seniors students volunteers "
    "constituents parents visitors",
    "paper": "plan proposal report motion policy program review amendment ordinance strategy "
    "petition resolution study agenda memo survey",
    "act": "support consider discuss improve address examine oppose approve revisit question "
    "prioritize reconsider",
    "time": "year month week spring summer autumn winter session term evening",
}

# Every template yields this many tokens once stop words are removed.
SENTENCE_TOKENS = 5
TEMPLATES = (
    "The {actor} should {verb} the {adjective} {noun} and the {noun}.",
    "We must {verb} the {noun} and {noun} for the sake of {frame}.",
    "Our {people} have asked about {adjective} {noun} and {noun}.",
    "This {paper} on {noun} and {noun} is about {frame} and {domain}.",
    "I urge the {actor} to {act} the {noun} and {noun}.",
    "Without {adjective} {noun}, there can be no {frame} for our {people} this {time}.",
    "The {paper} would {verb} the {noun} before next {time}.",
    "When we {act} {domain}, we cannot ignore {adjective} {noun}.",
    "This {time} the {actor} heard from {people} about {noun}.",
    "Both {noun} and {noun} matter to {domain} and to {frame}.",
    "Let us {verb} the {noun}, {act} the {noun}, and do it this {time}.",
    "My concern is with {noun}, {noun} and {adjective} {noun}.",
    "Can the {actor} explain what its {paper} does for {adjective} {noun}?",
    "If we believe in {frame}, we will {verb} the {adjective} {noun}.",
    "Thank you to the {people} who wrote about {noun} and {domain}.",
    "The {paper} says too little about {noun}, {noun} or {domain}.",
)
