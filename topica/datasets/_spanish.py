"""The six council topics in Spanish. An entry is ``phrase=English word``, from common to rare.

A noun carries its article, which the stop list removes, so that any noun fits any template.
"""

THEMES = {
    "housing": {
        "noun": "los alquileres=rents, la vivienda=housing, los inquilinos=tenants, "
        "los apartamentos=apartments, los desahucios=evictions, los hogares=homes, "
        "las hipotecas=mortgages, los caseros=landlords, los albergues=shelters, "
        "la zonificación=zoning, los permisos=permits, los arrendamientos=leases, "
        "los promotores=developers, las inspecciones=inspections, las fianzas=deposits, "
        "los sótanos=basements",
        "verb": "construir=build, renovar=renovate, subvencionar=subsidize, aislar=insulate",
    },
    "transit": {
        "noun": "los autobuses=buses, el transporte=transit, los trenes=trains, las rutas=routes, "
        "las tarifas=fares, el ferrocarril=rail, las estaciones=stations, los pasajeros=riders, "
        "el tráfico=traffic, los carriles=lanes, los tranvías=trams, los horarios=timetables, "
        "los andenes=platforms, los billetes=tickets, los conductores=drivers, "
        "los retrasos=delays",
        "verb": "prolongar=extend, conectar=connect, electrificar=electrify, desviar=reroute",
    },
    "parks": {
        "noun": "los árboles=trees, los parques=parks, los jardines=gardens, los senderos=trails, "
        "los columpios=playgrounds, el césped=lawns, las fuentes=fountains, los estanques=ponds, "
        "los bancos=benches, los humedales=wetlands, las flores=flowers, las piscinas=pools, "
        "la fauna=wildlife, el alumbrado=lighting, los prados=meadows, los arroyos=creeks",
        "verb": "plantar=plant, regar=water, restaurar=restore, podar=prune",
    },
    "policing": {
        "noun": "la policía=police, las patrullas=patrols, los agentes=officers, "
        "las detenciones=arrests, la delincuencia=crime, los robos=thefts, las cámaras=cameras, "
        "las comisarías=precincts, las agresiones=assaults, los detectives=detectives, "
        "las pandillas=gangs, el vandalismo=vandalism, las armas=weapons, "
        "los sospechosos=suspects, el tráfico=traffic, el alumbrado=lighting",
        "verb": "desplegar=deploy, vigilar=monitor, investigar=investigate, equipar=equip",
    },
    "courts": {
        "noun": "los jueces=judges, los tribunales=courts, los juicios=trials, "
        "las condenas=sentences, los acusados=defendants, las fianzas=bail, las multas=fines, "
        "los jurados=juries, los abogados=lawyers, las apelaciones=appeals, "
        "los testigos=witnesses, los veredictos=verdicts, la mediación=mediation, "
        "las demandas=lawsuits, los desahucios=evictions, los retrasos=delays",
        "verb": "aplazar=adjourn, procesar=prosecute, agilizar=expedite, revocar=overturn",
    },
    "budget": {
        "noun": "los impuestos=taxes, el gasto=spending, los presupuestos=budgets, "
        "los ingresos=revenue, la deuda=debt, el déficit=deficits, las pensiones=pensions, "
        "los bonos=bonds, las auditorías=audits, las tasas=fees, las reservas=reserves, "
        "los salarios=salaries, los préstamos=loans, los contratos=contracts, "
        "las facturas=invoices, las multas=fines",
        "verb": "equilibrar=balance, recortar=trim, congelar=freeze, auditar=audit",
    },
}

COMMON = {
    "actor": "el concejo=council, la ciudad=city, la alcaldesa=mayor, el comité=committee, "
    "la junta=board, el distrito=district",
    "people": "los vecinos=neighbors, las familias=families, los votantes=voters, "
    "los trabajadores=workers, los estudiantes=students, los visitantes=visitors",
    "paper": "la propuesta=proposal, el plan=plan, la moción=motion, el informe=report, "
    "la enmienda=amendment, la ordenanza=ordinance",
    "act": "apoyar=support, debatir=discuss, mejorar=improve, examinar=examine, aprobar=approve",
    "time": "año=year, mes=month, verano=summer, otoño=autumn, invierno=winter",
}

TEMPLATES = (
    "Este {time} {actor} debe {verb} {noun} y {noun}.",
    "Hay que {verb} {noun} y {act} {noun} este {time}.",
    "Nos preguntan {people} por {noun}, {noun} y {noun}.",
    "Para {act} {noun}, {paper} empieza por {noun}.",
    "Pido que {actor} piense en {noun} y en {noun}.",
    "Sin {noun} ni {noun}, {people} perderán este {time}.",
    "Con {paper} vamos a {verb} {noun} y {noun}.",
    "Me preocupan {noun}, {noun} y, sobre todo, {noun}.",
    "¿Cuándo va {actor} a {verb} {noun} y a {act} {noun}?",
    "Ya es tarde para {act} {paper} sobre {noun} y {noun}.",
)


def entries(listed: str) -> dict[str, str]:
    """Each phrase's English word."""
    return dict(entry.split("=") for entry in listed.split(", "))


def glossary() -> list[tuple[str, str]]:
    """Every (English word, Spanish word), in the order of the lists."""
    lists = [listed for slots in (*THEMES.values(), COMMON) for listed in slots.values()]
    return [(en, phrase.split()[-1]) for listed in lists for phrase, en in entries(listed).items()]
