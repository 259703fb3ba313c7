"""How an option speaks of the others in each language, and whether a text is in one of those."""

import re
import unicodedata
from typing import NamedTuple


class Language(NamedTuple):
    """Each is matched against case-folded text."""

    references: str  # a pattern for phrases such as "all of the above"
    whole_options: str  # words that refer to the others when they are the whole option
    only: str  # words that go with one letter, as in "A only"
    common_words: str = ""  # those that tell the language, and are rare in others of its script


_LANGUAGES = {
    "English": Language(
        r"(all|none|both|neither|any|either|each|one|some) of (the |these |those )?"
        r"(above|below|these|those|them|previous|preceding|other|options|answers|choices|foregoing)"
        r"|(all|none) the above|(all|both|none|neither) (options |answers |choices )?(are|is) "
        r"(correct|true|false|wrong|incorrect)",
        "both neither",
        "only just",
        "the of is are was were what which who how why when where does do this that these it its "
        "to and or for with from by in be not you your can has have if all than best most choose "
        "pick select classify answer find use into onto make keep put",
    ),
    "Spanish": Language(
        r"(tod|ningun|amb|cualquier)\w* (\w+ ){0,3}(anterior(es)?|opciones|respuestas|ell[ao]s"
        r"|[eé]st[ao]s$|(in)?correct[ao]s?)",
        "ambas ambos todas ninguna",
        "solo sólo solamente",
        "el los las que qué cuál cuáles cómo quién dónde es son del una por para y",
    ),
    "Portuguese": Language(
        r"(tod|nenhum|amb)\w* (\w+ ){0,3}(anteriores|acima|opções|alternativas|respostas"
        r"|(in)?corret[ao]s?)|n\.?d\.?a\.?$",
        "nenhuma",
        "apenas somente só",
        "qual quais quem é são não uma um os dos das em que para com",
    ),
    "French": Language(
        r"(tou[st]\w*|aucune?|les deux) (\w+ ){0,4}(ci-dessus|précéd?\w+|précède|réponses?"
        r"|propositions?|options?)|ni l['’]une? ni l['’]autre|les deux$",
        "toutes aucune",
        "seulement uniquement",
        "le les des est sont quel quelle quels quelles qui que une du dans pour et lequel laquelle",
    ),
    "Italian": Language(
        r"(tutt|nessun|entramb)\w* (\w+ ){0,3}(precedenti|sopra|risposte|opzioni|alternative"
        r"|quest[ei]$|corrett[aeio])",
        "entrambe entrambi tutte nessuna",
        "solo soltanto",
        "il gli che è sono qual quale quali chi della delle dei del una per non",
    ),
    "Romanian": Language(
        r"(toate|nici ?un[au]l?|ambele) (\w+ ){0,3}(de mai sus|variante(le)?|răspunsuri(le)?"
        r"|anterioare)",
        "ambele toate niciuna",
        "doar numai",
        "este sunt care și şi în din pentru dintre cel",
    ),
    "German": Language(
        r"(alle|kein|nichts|beide)\w* (\w+ ){0,3}(oben\w*|obigen?|(vor)?genannten?|vorherigen"
        r"|antwort\w*|davon|diese[nr]?$|beiden$|richtig|falsch)|weder noch",
        "beide beides alle keine",
        "nur",
        "der die das ist sind welche welcher welches wer wie und ein eine von nicht mit für",
    ),
    "Dutch": Language(
        r"(al|geen|beide)\w* (\w+ ){0,3}(bovenstaande?|bovengenoemde|voorgaande|antwoorden|beide"
        r"|deze$|juist)",
        "beide allebei allemaal",
        "alleen",
        "het een van zijn welke welk wat wie niet voor",
    ),
    "Swedish, Danish and Norwegian": Language(
        r"(all?|inge[nt]|inga|intet|båd|begge)\w* (\w+ ){0,2}(ovan\w*|oven\w*|alternativ\w*|dessa$"
        r"|disse$|delene|dele)",
        "båda begge",
        "endast bara kun bare",
        "är och att vilken vilket vilka vad hvad hva hvilken hvilket hvilke det som av af ikke",
    ),
    "Polish": Language(
        r"(wszystk|żad|ob[aiy])\w* (\w+ ){0,3}(powyższ\w+|wymienion\w+|odpowiedzi|poprawn\w+)",
        "oba obie wszystkie żadna żadne",
        "tylko",
        "jest są który która które jaki jaka jakie się nie czy oraz przez",
    ),
    "Czech": Language(
        r"(všechn|vše|žádn|nic|ob[aě])\w* (\w+ ){0,3}(uveden\w+|výše|předchozí\w*|odpověd\w+"
        r"|možnost\w+)",
        "obojí obě všechny",
        "pouze jen",
        "jsou který která které jaký jaká jaké není kdo nebo",
    ),
    "Russian": Language(
        r"(вс[её]|ни|оба|обе)\w* (\w+ ){0,3}(\w*перечисленн\w+|\w*указанн\w+|выше\w*|вариант\w*"
        r"|ответ\w*|(не)?верн\w+|этого|них)|ни то,? ни другое|и то,? и другое"
        r"|нет (правильн|верн)\w+",
        "оба обе все",
        "только",
        "что это какой какая какое какие каков какова из как кто где является для",
    ),
    "Ukrainian": Language(
        r"([ув]с[іе]|жод|нічого|обид)\w* (\w+ ){0,3}(\w*перелічен\w+|\w*перерахован\w+|\w*вище\w*"
        r"|варіант\w*|відповід\w+)",
        "обидва обидві усі всі",
        "лише тільки",
        "що це який яка яке які є та або",
    ),
}
# These have no spaces before their particles, and are told by their scripts.
_EAST_ASIAN = (
    # Chinese, simplified and traditional.
    r"以上(都|皆|均|全|所有|各|[选選]|答案|[说說]法|[几幾三两兩])|^以上$|上述|前述|前[两兩三][者项項]"
    r"|[两兩二三]者(都|皆|均|兼)|(都|均|皆|全部?)不?(是|[对對]|正[确確]|[错錯][误誤]?|可以?|非)$"
    r"|所有(这些|這些|[选選][项項]|答案)|[选選][项項] ?[a-h](?![a-z])|^(只有|[仅僅]) ?[a-h]$"
    # Japanese.
    r"|上記|前記|(以上|上|これら|それら)の?(すべて|全て|全部|いずれ|どれ|どちら)"
    r"|^(いずれ|どれ|どちら)(で|に)?も|^(すべて|全て|全部|両方)(とも|が|の選択肢)?"
    r"(正し|正解|誤|間違|該当|当てはま|あてはま|$)|該当なし|^[a-h] ?(のみ|だけ)$"
    # Korean.
    r"|(^| )(위|상기|이상|보기)의? ?(\w+ ){0,2}(모두|모든|전부|어느|아무)|둘 ?다|정답(이)? ?없"
    r"|해당 ?(사항 ?)?없|^(모두|전부)( ?(맞|옳|정답|해당|아니|아님|틀)|$)|^[a-h] ?만$"
)


def _any_of(words: str) -> str:
    return "|".join(words.split())


_ONLY = _any_of(" ".join(one.only for one in _LANGUAGES.values()))
_REFERENCE = "|".join(
    [
        *(rf"\b({one.references})(?!\w)" for one in _LANGUAGES.values()),
        *(f"^({_any_of(one.whole_options)})$" for one in _LANGUAGES.values()),
        rf"^(({_ONLY}) \(?[a-h]|[a-h]\)? ({_ONLY}))$",
        _EAST_ASIAN,
    ]
)
_COMMON_WORDS = [frozenset(one.common_words.split()) for one in _LANGUAGES.values()]
# For a few English words with no "the" or "of" among them.
_ENGLISH_SPELLING = (
    r"th|wh|ou|ea|ck|ph|ow|gh|qu|x|c[lort]|tion|^(wr|str)|([^aeiou]y|[^aeious]s|ed|n[dt]|[cgv]e)$"
)
_FEWEST_ASCII_WORDS, _FEWEST_WORDS = 6, 4
_SHARE_OF_COMMON_WORDS = 0.05
_SHARE_OF_ENGLISH_SPELLINGS = 0.2
_SPACED_SCRIPTS = ("LATIN", "CYRILLIC")
_EAST_ASIAN_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "IDEOGRAPHIC")


def speaks_of_others(option: str) -> bool:
    """Whether it holds a phrase such as "all of the above", in a language that is known here."""
    return bool(re.search(_REFERENCE, re.sub(r"^\W+|\W+$", "", option.casefold())))


def is_known_language(question: str, options: str) -> bool:
    """Also where the options have no words, or all is too short to tell from English."""
    asked, offered = _words(question), _words(options)
    scripts = [_script(word) for word in offered if len(word) > 2]
    others = sum(not one.startswith(_SPACED_SCRIPTS + _EAST_ASIAN_SCRIPTS) for one in scripts)
    if others:
        return 4 * others < len(scripts)
    words = asked + offered
    fewest = _FEWEST_ASCII_WORDS if all(map(str.isascii, words)) else _FEWEST_WORDS
    if not scripts or len(words) < fewest:
        return True
    if any(_script(word).startswith(_EAST_ASIAN_SCRIPTS) for word in words):
        return True
    english = sum(word.isascii() and bool(re.search(_ENGLISH_SPELLING, word)) for word in words)
    return english >= _SHARE_OF_ENGLISH_SPELLINGS * len(words) or any(
        sum(map(common.__contains__, part)) >= _SHARE_OF_COMMON_WORDS * len(part) > 0
        for common in _COMMON_WORDS
        for part in (asked, words)
    )


def _words(text: str) -> list[str]:
    # Indic and Thai vowels are marks, which would cut every word into single letters.
    letters = "".join(char for char in text if not unicodedata.category(char).startswith("M"))
    return re.findall(r"[^\W\d_]{2,}|[yéèє]", letters.casefold())


def _script(word: str) -> str:
    return unicodedata.name(word[0], "")
