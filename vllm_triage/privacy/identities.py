"""Find e-mail addresses, and the names of users, hosts and accounts, by what surrounds them."""

import re
from collections.abc import Iterator

from vllm_triage.privacy.clues import QUOTE, USER_INFO, Clue, Searchable, line_before, word_before
from vllm_triage.privacy.columns import cells_under
from vllm_triage.privacy.public_names import is_public_name
from vllm_triage.privacy.spans import Span
from vllm_triage.privacy.words import word_set

EMAIL, USER, HOST = "email", "user", "host"
# A namespace, an account, a partition, a cluster or a project.
GROUP = "name"

# Accounts that images and clouds come with, and folders that sit where an account might.
_NOBODY = word_set(
    "root user users ubuntu admin administrator ec2-user azureuser jovyan runner ray app appuser "
    "nonroot nobody nvidia vllm sagemaker-user cloud-user linuxbrew public default shared local "
    "model models data cache tmp temp lib bin venv env envs home work workspace huggingface hf "
    "hf_cache hf_home hub logs git docker none project projects scratch sd python code jobs"
)
_NO_HOST = word_set(
    "localhost localhost.localdomain host.docker.internal none null true false host hostname "
    "self str int auto vllm ray unknown name address ip the to and or is of in for with"
)
_NO_NAME = _NO_HOST | word_set("not was has does on at by as that this from role found exists")
_PUBLIC_DOMAINS = tuple(
    f".{domain}"
    for domain in word_set(
        "vllm.ai pytorch.org huggingface.co hf.co hf-mirror.com modelscope.cn github.com github.io "
        "githubusercontent.com nvidia.com amd.com intel.com ray.io pydantic.dev python.org "
        "pypi.org pythonhosted.org pytest.org "
        "readthedocs.io readthedocs-hosted.com mozilla.org kubernetes.io k8s.io docker.com "
        "docker.io ghcr.io nvcr.io gcr.io quay.io public.ecr.aws cloud.google.com flashinfer.ai "
        "googleapis.com docs.aws.amazon.com openai.com openaipublic.blob.core.windows.net "
        "astral.sh numpy.org tensorflow.org gnu.org llvm.org apache.org "
        "triton-lang.org arxiv.org stackoverflow.com ubuntu.com debian.org w3.org "
        "learn.microsoft.com aka.ms json-schema.org mistral.ai example.com"
    )
)

_NAME = r"[A-Za-z0-9][\w.-]{0,252}"
_HOMES = r"/(?:homes?\d{0,2}|[Uu]sers\d?|user|u|p?scratch\d?|media)(?:/(?:users|home|scratch|sd))?"
# Large sites sort their accounts into folders, by initial or by number.
_SHARD = r"/(?:([a-z])(?=/\1)|\d{1,6})"
_HOME_STARTS = ("/home", "/user", "/u/", "/u\\", "/scratch", "/pscratch", "/media")
_USERS = (
    Clue(_HOME_STARTS, rf"{_HOMES}(?!{_SHARD}/)\\?/(?P<name>\w[\w.@-]{{0,63}})", leads=True),
    Clue((*_HOME_STARTS, "/work"), rf"(?:{_HOMES}|/work\d?){_SHARD}/(?P<name>[A-Za-z][\w.@-]{{0,63}})", leads=True),
    Clue(
        ("\\users", "\\home"),
        r"(?:\\[Uu]sers|\\home)(?:\\{1,4}|/)"
        r"(?P<name>\w[\w.~-]{0,40}(?: \w[\w.-]{0,40}){1,2}(?=[\\/])|\w[\w.~-]{0,63})",
    ),
)  # fmt: skip
_TIME = r"(?:[A-Z][a-z]{2} [ \d]\d [\d:.]{8,15}|\d{4}-\d\d-\d\d[T ][\d:.+Z-]{8,24}(?: [A-Z]{3,4})?)"
_QUOTED = rf"(?:{QUOTE})?"
# `name=x`, `name: x`, `"name": "x"` or `--name x`, but not an argument that code passes on.
_IS = rf"{_QUOTED}(?:=|: {{1,40}}|:(?=\\*\")){_QUOTED}"
_WHOLE = r"(?![\w(\[=-]|\.\w)"
_BATCH = r"(?:#SBATCH|#PBS|#BSUB|\b(?:sbatch|srun|salloc|qsub|bsub))"
# Not a word of a sentence, as in "running on CPU" or "Running on the host".
_MACHINE = rf"((?=[\w.-]{{0,60}}\d|(?![A-Z]{{3,4}}\b)\S{{1,99}}$){_NAME})(?![\w:/-])"

# The first group of each pattern is the name.
_MARKED = (
    (USER, Clue(("torchinductor_", "pytest-of-"), r"(?:torchinductor_(?!cache)|pytest-of-)(\w[\w.-]{0,63})")),
    (USER, Clue(("user", "logname"), rf"(?:USER|USERNAME|LOGNAME|UserId|(?<![\w-])[Uu]ser_?[Nn]ame){_IS}({_NAME})")),
    (USER, Clue(("user",), rf"(?:(?<![\w.-])user=|--user(?:name)?[ =]|\b[Uu]ser (?=['\"]|\S{{1,64}} (?:not found|does not|is not))|for user ){_QUOTED}({_NAME}){_WHOLE}")),
    (USER, Clue((), rf"(?:(?:id|groups)=|\),)\d{{1,10}}\(({_NAME})\)", needs=("uid=", "gid=", "groupid="))),
    (USER, Clue(("logged in as", "running as"), rf"(?i:logged in as|running as user):? {_QUOTED}({_NAME})")),
    (USER, Clue((), rf"[-dl](?:[-r][-w][-xsStT]){{3}}[.+@]? +\d+ +({_NAME}) ", needs=("-rw", "rwx", "-r--"))),
    (USER, Clue(("/users/",), r"(?::|/c)/Users/(\w[\w.~-]{0,40}(?: \w[\w.-]{0,40}){1,2})/")),
    (USER, Clue(("--mail-user", " -u "), rf"(?:--mail-user[ =]|(?:docker|podman) (?:run|exec) .{{0,400}}?(?<= )-u |(?:squeue|sacct|sudo) -u )({_NAME})(?![\w@.-])")),
    (USER, Clue(("~",), r"(?<![^\s'\"=:])~([a-z][\w.-]{0,63})/")),
    (GROUP, Clue((), rf"[-dl](?:[-r][-w][-xsStT]){{3}}[.+@]? +\d+ +\S+ +({_NAME}) ", needs=("-rw", "rwx", "-r--"))),
    (GROUP, Clue(
        ("namespace", "account", "partition", "qos", "cluster", "project", "tenant", "bucket", "owner", "team", "groupid", "reservation", "jobname", "job_name", "kube_", "k8s", "pod_", "slurm_", "service"),
        r"(?<![\w.-])(?i:(?:kube_|k8s[_.]|pod_|slurm_(?:job_)?|service ?_?)?(?:namespace|account|partition|qos|cluster|project|tenant|bucket|owner|team|groupid|reservation|job_?name)(?:[_.]?(?:name|id))?)"
        rf"{_IS}({_NAME})(?![\w\[=-]|\.\w|: | [a-z]{{2,20}} [a-z]|\((?!\d))",
        leads=True,
    )),
    (GROUP, Clue(("--",), rf"--(?:namespace|account|partition|qos|clusters?|project|reservation|job-name|context)[ =]{_QUOTED}({_NAME})")),
    (GROUP, Clue(("sbatch", "srun", "salloc", "#pbs", "qsub", "bsub"), rf"{_BATCH}.{{0,200}}? -[AP] ?({_NAME})")),
    (GROUP, Clue(("sbatch", "srun", "salloc", "#pbs", "qsub", "bsub"), rf"{_BATCH}.{{0,200}}? -[pq] ({_NAME})")),
    (GROUP, Clue(("sbatch", "srun", "salloc", "#pbs", "qsub", "bsub"), rf"{_BATCH}.{{0,200}}? -[JN] ({_NAME})")),
    (GROUP, Clue(("specified: ",), rf"(?:partition|account|qos) specified: ({_NAME})")),
    (GROUP, Clue((" -n ",), rf"\b(?:kubectl|helm|oc|stern|k9s) .{{0,200}}?(?<= )-n ({_NAME})")),
    (GROUP, Clue(("namespace", "projects/", "subscriptions/"), rf"(?:[Nn]amespaces? {QUOTE}|in namespace |namespaces/|(?<![\w/])projects/|subscriptions/)({_NAME})")),
    (GROUP, Clue(("serviceaccount:",), rf"system:serviceaccount:({_NAME}):")),
    (GROUP, Clue(("assigned ", "pod"), rf"(?:assigned |\b[Pp]od[ =]{_QUOTED})({_NAME})/(?=\w)")),
    (GROUP, Clue(("pod",), r"(?:\bpod |/pods/)[a-z0-9-]{1,253}_([A-Za-z0-9-]{1,63})\(")),
    (GROUP, Clue(("arn:aws",), r"arn:aws[\w-]{0,9}:[\w-]{1,40}:[\w-]{0,40}:(\d{0,12}:[\w/+=.@:-]{1,300})")),
    (HOST, Clue(("://",), rf"://(?<!file://)(?<!ipc://)(?<!hf://)(?<!inproc://)(?<!unix://){USER_INFO}({_NAME})")),
    (HOST, Clue((" nccl ",), rf"(?<![\w.-])({_NAME}):\d{{1,8}}:\d{{1,8}} \[\d{{1,3}}\] (?:\S{{1,80}} )?NCCL ")),
    (HOST, Clue((), rf"\[({_NAME}):\d{{1,8}} {{0,6}}(?::\d{{1,8}}(?::\d{{1,8}})?\]|\] (?:\*\*\*|Signal|\[ ?\d))", needs=("] caught", "] ***", "] signal", "] [ ", "]  ucx", " ucx "))),
    (HOST, Clue(("]:",), rf"\[(?!rank|default)({_NAME})\]:\d{{2,5}}\b")),
    (HOST, Clue(("socket ",), rf"socket .{{0,60}}?\(({_NAME}), \d{{2,5}}\)")),
    (HOST, Clue(("]:", " kernel:"), rf"^(?:[A-Z][a-z]{{2}} )?{_TIME} (?!stdout|stderr|(?:INFO|WARN|WARNING|ERROR|DEBUG|CRITICAL) )({_NAME}) (?:[\w.@-]{{1,60}}\[\d{{1,8}}\]|kernel):")),
    (HOST, Clue(("@",), rf"^[\w.-]{{1,200}}@({_NAME}) +\| ")),
    (HOST, Clue((" cancelled", " failed"), rf" ON ({_NAME}) (?:CANCELLED|FAILED)")),
    (HOST, Clue(("srun: ",), rf"srun: error: ({_NAME}): task")),
    (HOST, Clue(("nodelist", "node_list", "--exclude", " -w ", "on nodes"), r"(?:(?i:node_?list)[= ]|(?:srun|sbatch|SBATCH) .{0,200}?(?<= )(?:-w |--exclude=)|on nodes )((?=[\w-]{1,60}[\d\[])[\w.,\[\]-]{1,999})")),
    (HOST, Clue(("slurmstepd-",), rf"slurmstepd-({_NAME}):")),
    (HOST, Clue(("[pod/",), rf"\[pod/({_NAME})/")),
    (HOST, Clue(("node",), rf"(?:Node: {{1,40}}|\bnode/|\b[Nn]ode {QUOTE}|\bnode{QUOTE}?[=:]{QUOTE})({_NAME})(?=/\d|$|\\*['\"]| [a-z])")),
    (HOST, Clue(("assigned ",), rf"assigned \S{{1,300}} to ({_NAME})")),
    (HOST, Clue(("running on", " on node", " on host"), rf"(?:Running on(?: node| host)?| on node| on host):? {_MACHINE}")),
    (HOST, Clue((":/",), rf"(?<![^\s=])(?![A-Za-z]:)({_NAME})(?<!\.so):/(?=\w\S{{0,999}}(?: on /| /| nfs| +\d{{1,9}}[.\dGT]))")),
    (HOST, Clue(("scp ", "rsync "), rf"(?:scp|rsync) (?:\S{{1,200}} ){{0,9}}?({_NAME}):(?!//)")),
    (HOST, Clue(("lookup ", "nfs: server "), rf"(?:: lookup|nfs: server) ({_NAME})(?= on | not |: )")),
    (HOST, Clue(("ssh ",), rf"(?:^|[$+] )ssh (?:-\w(?: \S{{1,200}})? ){{0,5}}({_NAME})(?![\w@.-])")),
    (HOST, Clue(("resolve",), rf"resolve (?:host:? |hostname |')({_NAME})(?=[':]|$)")),
    (HOST, Clue(("connect",), rf"[Cc]onnect(?:ing|ion|ed)? (?:to|from) (?:host )?{_QUOTED}({_NAME})(?=:\d{{2,5}}\b| port \d)")),
    (HOST, Clue(("--",), rf"--[\w-]{{1,60}}[ =]{_QUOTED}((?=[a-z]){_NAME})(?<![\d.]{{3}}):\d{{4,5}}(?![\w:/.])")),
    (HOST, Clue(("linux ",), rf"Linux ({_NAME}) \d{{1,2}}\.\d{{1,2}}\.\d{{1,3}}-")),
    (HOST, Clue(("ip-",), r"(ip-(?<![\w-]ip-)\d{1,3}(?:-\d{1,3}){3})(?![\w-])")),
)  # fmt: skip
_COLUMNS = {
    **dict.fromkeys(("NAMESPACE", "PARTITION", "ACCOUNT", "QOS"), GROUP),
    **dict.fromkeys(("USER", "UID"), USER),
    **dict.fromkeys(("NODE", "NODELIST", "NODELIST(REASON)"), HOST),
}
_HOST_FIELD = Clue(
    ("host", "node", "addr", "_ip", "-ip"),
    r"(?:[Hh]ost(?:[_ ]?[Nn]ame)?|HOST(?:NAME)?|[Nn]ode_?(?:[Nn]ame|[Ll]ist)"
    r"|NODE_?(?:NAME|LIST)|addr(?:ess)?|ADDR(?:ESS)?|[_-]ip|_IP)"
    rf"(?P<link>\\?['\"]?(?:=| {{0,12}}: {{1,12}}|:(?=\\?\")| ))(?P<quote>\\?['\"])?"
    rf"(?=(?P<name>{_NAME}(?:\[[\d,-]{{1,80}}\])?)(?P<after>://|[(=]|$|.))",
    leads=True,
)
_TOP_LEVEL = (
    r"\.(?:com|org|edu|gov|mil|net|io|ai|cloud|cn|de|uk|fr|jp|kr|ru|ch|nl|eu|ca|au|se|fi|br|tw|sg"
    r"|hk|local|internal|svc|lan|corp|intranet|localdomain|cluster|(?:co|ac|com|edu|gov|org|net)"
    r"\.(?!py|so|sh|cc|cu)[a-z]{2})(?![\w(-]|\.\w)"
)
_DOMAIN_END = Clue((), _TOP_LEVEL, signs=(_TOP_LEVEL,))
_MODULES = word_set(
    "self cls torch vllm ray os np numpy scipy google jax tensorflow transformers torchvision "
    "triton model args config"
)
_NEVER_OF_CODE = word_set(".com .org .edu .gov .corp .lan .svc .internal .intranet")
_AT = Clue(("@",), rf"@(?<=\w@)({_NAME})")
_MAIL_DOMAIN = re.compile(r"\.(?!service$|so$|py$|git$|json$|log$)[A-Za-z]{2,24}$")
_SHELL_PROMPT = re.compile(
    r": ?[~/]|[$#](?!\S)| MINGW| \S{1,80}(?:\][$#]| [%$](?!\S))| [~/]\S{0,80}(?: \(\S{1,80}\))?[>#]"
)
_SOFTWARE = re.compile(r"conda|python|venv|vllm|\d[bB]\b")
_IN_URL = re.compile(r"://[^\s/]*:\S*$")
_LOGIN = re.compile(r"\b(?:ssh|scp|rsync|sftp) ")


def find_identities(searchable: Searchable) -> Iterator[Span]:
    yield from _accounts(searchable)
    for clue in _USERS:
        for match in searchable.matches(clue):
            yield from _named(USER, match.start("name"), match["name"])
    for kind, clue in _MARKED:
        for match in searchable.matches(clue):
            yield from _named(kind, match.start(1), match[1])
    for match in searchable.matches(_HOST_FIELD):
        if _names_a_host(match):
            yield from _named(HOST, match.start("name"), match["name"])
    for heading, start, cell in cells_under(searchable, _COLUMNS):
        yield from _named(_COLUMNS[heading], start, cell)
    yield from _domain_names(searchable)


def is_public_site(host: str) -> bool:
    return f".{host.lower()}".endswith(_PUBLIC_DOMAINS)


def is_private_host(name: str) -> bool:
    folded = name.lower()
    return (
        folded not in _NO_HOST
        and not is_public_site(name)
        and any(char.isalpha() for char in folded)
        and not folded.startswith(("0x", "self.", "args.", "envs."))
        and not folded.endswith((".py", ".cpp", ".cc", ".cu", ".h", ".sock"))
    )


def _is_private_account(kind: str, name: str) -> bool:
    is_file = name.endswith((".py", ".log", ".json", ".txt", ".sh", ".yaml", ".html"))
    is_code = name.startswith(("self.", "args."))
    is_stock = is_public_name(name)
    if kind == USER:
        # Gemma and Bert are people too, so a user needs more than a well-known name to stay.
        is_software = is_stock and bool(_SOFTWARE.search(name))
        is_stock = is_software or name.lower() in _NOBODY or _is_uid(name)
    return not (is_file or is_code or is_stock or name.lower() in _NO_NAME)


def _is_uid(name: str) -> bool:
    """A longer number may be that of a student or an employee."""
    return name.isdigit() and len(name) < 6


def _named(kind: str, start: int, name: str) -> Iterator[Span]:
    name = name.rstrip(".-")
    if is_private_host(name) if kind == HOST else _is_private_account(kind, name):
        yield Span(start, start + len(name), kind, name)


def _names_a_host(match: re.Match[str]) -> bool:
    """`host='x'` and `--host x` do; "host memory" and `host=host` in a line of code do not."""
    name, link, text = match["name"], match["link"], match.string
    word = text[max(match.start() - 40, 0) : match.start("link")].split()[-1]
    if match["after"] in ("://", "(", "=") or word.lower().endswith("localhost"):
        return False
    if match["after"] == ":" and re.fullmatch(r"[0-9a-fA-F]{4}", name):
        return False
    if link.endswith(" ") and ":" not in link:
        return link == " " and word.startswith("--") and not _is_metavar(word, name)
    if match["quote"] or word.isupper() or word.startswith("--"):
        return True
    if word.lower() in ("address", "addr"):
        return bool(re.match(r":\d{2,5}\b", text[match.end("name") : match.end("name") + 7]))
    if "_" in name:
        return False
    return not name.isalpha() or (":" in link and match["after"] in ("", "\r", "\n"))


def _is_metavar(flag: str, word: str) -> bool:
    """What a usage message puts for the value, as in `--master-addr MASTER_ADDR`."""
    return word.isupper() and word.lower().replace("_", "-") in flag


def _domain_names(searchable: Searchable) -> Iterator[Span]:
    text = searchable.text
    for match in searchable.matches(_DOMAIN_END):
        head = word_before(text, match.start(), "A-Za-z0-9.-", 240).lstrip(".-")
        start = match.start() - len(head)
        labels = head.split(".")
        has_port = bool(re.match(r":\d", text[match.end() : match.end() + 2]))
        is_service = has_port or "svc" in labels or match[0] in _NEVER_OF_CODE
        is_code = labels[0] in _MODULES and not is_service
        if not all(labels) or is_code or text[start - 1 : start] == "_":
            continue
        # `threading.local` and `soundfile.io` are code.
        plain = len(labels) == 1 and head.isalpha() and match[0] not in (".com", ".org", ".edu")
        if not plain or text[match.end() : match.end() + 1] == ":":
            yield from _named(HOST, start, head + match[0])


def _accounts(searchable: Searchable) -> Iterator[Span]:
    """`name@domain` is an e-mail address; `name@machine` is a login, in a prompt or after ssh."""
    text = searchable.text
    has_logins = any(map(searchable.may_hold, ("ssh ", "scp ", "rsync ", "sftp ", "://")))
    for match in searchable.matches(_AT):
        in_prompt = _SHELL_PROMPT.match(text, match.end())
        if not (in_prompt or has_logins or "." in match[1]):
            continue
        account = word_before(text, match.start(), r"\w.+-", 64).lstrip(".-")
        start, place = match.start() - len(account), match[1].rstrip(".-")
        before = line_before(text, start, 80)
        if _IN_URL.search(before):
            continue
        if in_prompt or _LOGIN.search(before) or before.endswith("://"):
            yield from _named(USER, start, account)
            yield from _named(HOST, match.start(1), place)
        elif account and account != "git" and _MAIL_DOMAIN.search(place):
            yield Span(start, match.start(1) + len(place), EMAIL, f"{account}@{place}".lower())
