"""Signs of deceit, and of honesty, that hold whatever the decade or the brand.

Each compares what a mail claims with what it does, or measures the pressure in its opening words.
"""

from typing import NamedTuple

Found = tuple[str, float, str]  # a cue, its strength from 0 to 1, and what fills its reason


class Cue(NamedTuple):
    weight: float  # before any learning, in units of the SVM's margin; positive for phishing
    reason: str


CUES = {
    "disguised_link": Cue(1.3, "a link shows {}"),
    "numeric_link": Cue(1.2, "a link leads to the bare address {}"),
    "hidden_link": Cue(0.8, "a link obscures its host {}"),
    "look_alike": Cue(1.2, "the host {}"),
    "free_hosting": Cue(1.0, "a link leads to free hosting at {}"),
    "redirect": Cue(0.8, "a link is forwarded through {}"),
    "planted_page": Cue(0.8, "a link leads into the system folders of {}"),
    "cheap_domain": Cue(0.7, "{} is a throwaway kind of domain"),
    "address_in_link": Cue(0.7, "a link hands a mail address to {}"),
    "links_away": Cue(0.7, "a link leads away from the sender, to {}"),
    "action_away": Cue(0.7, "the reader is asked to act at {}, which is not the sender"),
    "false_brand": Cue(1.4, "the sender poses as {}"),
    "borrowed_brand": Cue(0.4, "the subject names {}, which has no part in the mail"),
    "false_domain": Cue(0.8, "the sender's name shows {}"),
    "unrelated_name": Cue(0.5, "the sender's name has nothing to do with {}"),
    "reply_elsewhere": Cue(0.9, "replies go to a free mailbox at {}"),
    "address_in_subject": Cue(0.7, "the subject holds a mail address"),
    "mixed_letters": Cue(0.8, "the subject or sender is written with look-alike letters"),
    "risky_attachment": Cue(1.4, "the attachment {} can run code or show a login page"),
    "bare_attachment": Cue(0.4, "there is little but the attachment {}"),
    "call_back": Cue(0.9, "a free mailbox asks for a phone call about a payment"),
    "lure_in_subject": Cue(0.5, "the subject itself is bait: {}"),
    "office": Cue(0.4, "the sender has an official-sounding name: {}"),
    "account": Cue(0.7, "it is about an account: {}"),
    "act": Cue(0.6, "it asks the reader to act: {}"),
    "threat": Cue(0.9, "it threatens a loss: {}"),
    "urgency": Cue(0.5, "it presses for haste: {}"),
    "payment": Cue(0.6, "it is about a payment: {}"),
    "parcel": Cue(0.5, "it is about a parcel: {}"),
    "document": Cue(0.5, "it offers a document: {}"),
    "prize": Cue(0.9, "it promises a prize: {}"),
    "fortune": Cue(0.9, "it promises money: {}"),
    "stranger": Cue(0.5, "it addresses a stranger: {}"),
    "talk": Cue(-0.8, "it reads like people talking: {}"),
    "publication": Cue(-0.8, "it reads like a publication: {}"),
    "links_home": Cue(-0.5, "its links stay with the sender {}"),
    "true_brand": Cue(-2.0, "sender and links all belong to {}"),
    "own_name": Cue(-0.4, "the sender's name matches the address at {}"),
    "many_links": Cue(-1.7, "it has {} different links"),
    "long_text": Cue(-0.6, "it is a long text"),
}
CUE_INDEX = {name: index for index, name in enumerate(CUES)}
# Lies, for which being a newsletter is no excuse.
OUTRIGHT_LIES = {
    "disguised_link",
    "numeric_link",
    "look_alike",
    "planted_page",
    "false_brand",
    "risky_attachment",
}
