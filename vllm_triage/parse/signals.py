"""Signals by number, and by what shells call them."""

import re

# Linux's numbers, whatever system reads the log.
_BY_NUMBER = {
    1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS",
    8: "SIGFPE", 9: "SIGKILL", 10: "SIGUSR1", 11: "SIGSEGV", 12: "SIGUSR2", 13: "SIGPIPE",
    15: "SIGTERM", 24: "SIGXCPU", 31: "SIGSYS",
}  # fmt: skip
_COLUMNS = ("SIGKILL", "SIGTERM", "SIGSEGV", "SIGILL", "SIGBUS", "SIGABRT", "SIGFPE")
# bash prints the C library's description, in the user's language. These are glibc 2.36's.
_DESCRIPTIONS = {
    "en": "Killed|Terminated|Segmentation fault|Illegal instruction|Bus error|Aborted|Floating point exception",
    "de": "Getötet|Beendet|Speicherzugriffsfehler|Ungültiger Maschinenbefehl|Bus-Zugriffsfehler|Abgebrochen|Gleitkomma-Ausnahme",
    "es": "Terminado (killed)|Terminado|Violación de segmento|Instrucción ilegal|Error del bus|Abortado|Excepción de coma flotante",
    "fr": "Processus arrêté|Complété|Erreur de segmentation|Instruction non permise|Erreur du bus|Abandon|Exception en point flottant",
    "it": "Ucciso|Terminato|Errore di segmentazione|Istruzione non consentita|Errore di bus|Annullato|Eccezione in virgola mobile",
    "ja": "強制終了|Terminated|Segmentation fault|Illegal instruction|バスエラー|中止|浮動小数点例外",
    "ko": "죽었음|종료됨|세그멘테이션 오류|명령어가 잘못됨|버스 오류|중지됨|부동 소수점 예외",
    "pl": "Unicestwiony|Zakończony|Naruszenie ochrony pamięci|Błędna instrukcja|Błąd szyny|Przerwane|Błąd w obliczeniach zmiennoprzecinkowych",
    "pt_BR": "Morto|Terminado|Falha de segmentação|Instrução ilegal|Erro no barramento|Abortado|Exceção de ponto flutuante",
    "ru": "Убито|Завершено|Ошибка сегментирования|Недопустимая инструкция|Ошибка шины|Аварийный останов|Исключение в операции с плавающей точкой",
    "tr": "Süreç durduruldu|Sonlandırıldı|Parçalama arızası|Yönerge kuraldışı|Veri yolu hatası|İptal edildi|Gerçel sayı istisnası",
    "uk": "Вбито|Припинено|Помилка адресування|Помилкова інструкція|Помилка каналу обміну даними|Перервано|Помилка обчислень з рухомою комою",
    "nl": "Geëlimineerd|Beëindigd|Segmentatiefout|Ongeldige instructie|Busfout|Afgebroken|Drijvendekomma-berekeningsfout",
    "vi": "Bị buộc kết thúc|Đã kết thúc|Lỗi phân đoạn|Chỉ lệnh không hợp lệ|Lỗi bus|Bị hủy bỏ|Ngoại lệ dấu chấm động",
    "cs": "Zabit (SIGKILL)|Ukončen (SIGTERM)|Neoprávněný přístup do paměti (SIGSEGV)|Nedovolená instrukce (SIGILL)|Chyba na sběrnici (neplatná adresa) (SIGBUS)|Neúspěšně ukončen (SIGABRT)|Výjimka v pohyblivé řádové čárce (SIGFPE)",
    "sv": "Dödad|Avslutad|Segmenteringsfel|Otillåten instruktion|Bussfel|Avbruten (SIGABRT)|Flyttalsfel",
    "zh_CN": "已杀死|已终止|段错误|非法指令|总线错误|已放弃|浮点数例外",
    "zh_TW": "強制結束|終止|程式記憶體區段錯誤|無效指令|匯流排錯誤|中止|浮點數例外",
}
# The rarer signals, and what ksh, tcsh and macOS call the others.
_IN_ENGLISH = {
    "SIGSEGV": "Memory fault",
    "SIGABRT": "Abort|Abort trap",
    "SIGFPE": "Floating exception",
    "SIGHUP": "Hangup",
    "SIGTRAP": "Trace/breakpoint trap|Trace/BPT trap",
    "SIGSYS": "Bad system call",
    "SIGXCPU": "CPU time limit exceeded|Exceeded CPU time limit|Cputime limit exceeded",
    "SIGUSR1": "User defined signal 1|User signal 1",
    "SIGUSR2": "User defined signal 2|User signal 2",
}
_IN_ZSH = {
    "SIGKILL": "killed",
    "SIGTERM": "terminated",
    "SIGSEGV": "segmentation fault",
    "SIGILL": "illegal hardware instruction",
    "SIGBUS": "bus error",
    "SIGABRT": "IOT instruction|abort",
    "SIGFPE": "floating point exception",
    "SIGHUP": "hangup",
    "SIGTRAP": "trace trap",
    "SIGSYS": "invalid system call",
    "SIGXCPU": "cpu limit exceeded",
    "SIGUSR1": "user-defined signal 1",
    "SIGUSR2": "user-defined signal 2",
}

_WORDS_FOR_SIGNALS = {
    "sig",
    "signal",
    "signals",
    "sighandler",
    *map(str.lower, _BY_NUMBER.values()),
}

# Handlers and process pools give a signal by name, by number or in the C library's words.
_IN_A_MESSAGE = (
    r"(?:\*\*\* |Signals\.|with signal )(?P<name>SIG[A-Z]+\d?)\b"
    r"|(?:Caught signal|prematurely: signal|\] Signal: [A-Za-z ]{3,30} \() ?(?P<number>\d{1,2})\b"
    r"|(?:^Fatal Python error|killed by signal): (?P<words>[A-Z][a-z -]{4,30})"
)


def _by_word(names: dict[str, str]) -> dict[str, str]:
    return {word: signal for signal, words in names.items() for word in words.split("|")}


BY_WORD = {
    word: signal
    for words in _DESCRIPTIONS.values()
    for word, signal in zip(words.split("|"), _COLUMNS, strict=True)
} | _by_word(_IN_ENGLISH)
BY_ZSH_WORD = _by_word(_IN_ZSH)


def signal_of(exit_code: int | None) -> str | None:
    """Python gives a signal as a negative code, and a shell as 128 more."""
    if exit_code is None:
        return None
    return _BY_NUMBER.get(-exit_code if exit_code < 0 else exit_code - 128)


def signal_in(message: str) -> str | None:
    """The signal that a message says its own process, or a child, has received."""
    found = re.search(_IN_A_MESSAGE, message)
    if found is None:
        return None
    if found["number"]:
        return _BY_NUMBER.get(int(found["number"]))
    if found["name"]:
        return found["name"] if found["name"] in _BY_NUMBER.values() else None
    # Newer Pythons write "Floating-point".
    words = found["words"].replace("-", " ")
    return next((signal for word, signal in BY_WORD.items() if words.startswith(word)), None)


def names_a_signal(identifier: str) -> bool:
    """As `on_sigterm` and `handleSignal` do, but not `assign` or `sigmoid`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", identifier)
    return any(word.lower() in _WORDS_FOR_SIGNALS for word in words)
