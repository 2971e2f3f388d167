"""Records as servers, databases and people write them."""

import bz2
import gzip
import lzma
import shutil
import zipfile
from pathlib import Path

import pytest

from cluster.jobs.records import gather_records
from selfplay.errors import InputError
from selfplay.games import load_game
from selfplay.records import files
from selfplay.records.files import find_files, read_records

INPUTS = Path(__file__).parents[2] / "inputs/records"
GO = "go(board_size=9)"
FIRST, SECOND, DRAW = [1, -1], [-1, 1], [0, 0]
PGN = b"1. e4 e5 2. Nf3 Nc6 1-0\n"


def read(path, game):
    return list(read_records([path], load_game(game, "openspiel")))


@pytest.fixture
def written(tmp_path):
    def written(suffix, content):
        path = tmp_path / f"games.{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, GO if suffix == "sgf" else "chess")

    return written


def outline(records):
    return [(len(record.history) - record.opening, record.returns) for record in records]


def gathered(path):
    return gather_records(find_files(str(path)), load_game("chess", "openspiel"), skip_bad=False)


@pytest.mark.parametrize(
    ("name", "game", "games"),
    [
        ("no-root-semicolon.sgf", "go(board_size=19)", [(6, FIRST)]),
        ("result-in-words.sgf", GO, [(4, FIRST), (4, SECOND), (4, FIRST)]),
        ("tagless-lines.pgn", "chess", [(4, SECOND), (4, FIRST)]),
        ("blank-lines.pgn", "chess", [(8, SECOND)]),
        ("moves-on-tag-line.pgn", "chess", [(6, SECOND)]),
        ("draw-spelling.pgn", "chess", [(6, DRAW), (4, SECOND)]),
    ],
)
def test_a_real_file(name, game, games):
    assert outline(read(INPUTS / name, game)) == games


@pytest.mark.parametrize(
    ("words", "returns"),
    [
        *(
            (words, FIRST)
            for words in ("黒中押し勝ち", "흑 불계승", "白超时负", "White resigns", "백 시간패")
        ),
        *((words, SECOND) for words in ("白半目勝", "黑超时，白胜", "黑方认输", "Black lost on time", "W+0")),
        *((words, DRAW) for words in ("和棋", "持碁", "무승부", "Jigo", "0")),
        *((words, None) for words in ("Void", "?", "打掛け", "无胜负", "Both lost", "0.5")),
    ],
)
def test_a_result_in_words(words, returns, written):
    assert written("sgf", f"(;SZ[9]RE[{words}];B[ee])")[0].returns == returns


def test_a_handicap_without_stones_is_on_the_star_points(written):
    (record,) = read(INPUTS / "handicap-without-stones.sgf", GO)
    assert record.history[: record.opening] == [20, 81, 60]  # C3, a pass, G7
    with pytest.raises(InputError, match=r"HA\[3\].* AB"):  # servers leave different corners empty
        written("sgf", "(;SZ[9]HA[3]RE[B+R];W[ee])")
    assert written("sgf", "(;SZ[9]HA[1]RE[B+R];B[ee])")[0].history == [40]


@pytest.mark.parametrize(
    "content",
    [
        (INPUTS / "legacy-charset.sgf").read_bytes(),
        "(;SZ[9]PB[十]AB[cc]RE[B+R];W[ee])".encode("shift_jis"),
        "(;SZ[9]RE[B+R];B[ee]C[ゾ];W[cc])".encode("shift_jis"),
        "(;SZ[9]RE[B+R];B[ee]C[成功];W[cc])".encode("big5"),
        "(;SZ[9]RE[黑中盘胜];B[ee])".encode("gbk"),
    ],
)
def test_an_encoding_that_hides_moves_or_the_result_is_named(content, written):
    with pytest.raises(InputError, match="encoding"):
        written("sgf", content)


def test_an_encoding_that_is_named_is_read(written):
    named = (INPUTS / "legacy-charset.sgf").read_bytes().replace(b"SZ", b"CA[Shift_JIS]SZ")
    assert written("sgf", named)[0].history == [40, 60, 29, 56, 24, 58, 43, 46]
    beyond_gb2312 = "(;CA[gb2312]SZ[9]RE[白勝];B[ee]C[淺];W[cc])".encode("gbk")
    resaved = "(;CA[gb2312]SZ[9]RE[白胜];B[ee]C[黑];W[cc])".encode()
    seven_bits = "(;CA[ISO-2022-JP]SZ[9]RE[白中押し勝ち];B[ee]C[ぽぼ];W[cc])".encode("iso2022_jp")
    assert outline(written("sgf", seven_bits)) == [(2, SECOND)]
    assert outline(written("sgf", beyond_gb2312)) == outline(written("sgf", resaved)) == [(2, SECOND)]


@pytest.mark.parametrize(
    ("content", "games"),
    [
        *((f"1. e4 e5 {draw}", [(2, DRAW)]) for draw in ("½-½", "½–½", "0,5 : 0,5", "1/2", "1/2 - 1/2")),
        ('[Result "½-½"]\n\n\n\n1. e4\n\ne5', [(2, DRAW)]),
        ("1.e4 e5 1–0 1.d4 0:1 White resigns", [(2, SECOND), (1, FIRST)]),
        ("1. e4 e5\n1. d4 {1-0}\n1... d5 (1... e5 1-0) 2. c4 0-1", [(2, None), (3, FIRST)]),
        ('[White "A"][Result "0-1"]\n[White "O"Neil; {"] [Result "1-0"] 1. e4', [(0, FIRST), (1, SECOND)]),
        ("1. e4 [%clk 0:01:00] e5 [#] 2. Nf3 +0.5 Nc6\n[%emt 0:01] 3. Bb5 1-0", [(5, SECOND)]),
        ('[Event "A"]\n[Result "0-1"]\n[ECO "C20"]\n[ECO "C21"]\n\n1. e4 e5', [(2, FIRST)]),
        ('[Result "1-0"]\n\n1. e4 {best}\n1. … e5\n1. d4 0-1', [(2, SECOND), (1, FIRST)]),
        ('[Result "1-0"]\n\n1. e4 0-1', [(1, None)]),
        ('[Result "0-1/2"]\n\n1. e4 0-1/2\n\n[Result "1/2-0"]\n\n1. e4 1/2-0', [(1, None)] * 2),
        ("1. e4 e5 2. ♘f3 ♞f6 3. Bc4 Bc5 4. 0-0 o-o 5. N:e5 1-0", [(9, SECOND)]),
    ],
)
def test_pgn_as_people_type_it(content, games, written):
    assert outline(written("pgn", content)) == games


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1.e4 e5 2.-- Qe7 1-0", "move 2. -- is a null move"),
        ("1. e4 e5 2. 0000 Qe7 1-0", "move 2. 0000 is a null move"),
        ('[Event "A"]\n\n1. e4 {open e5 1-0\n\n[Event "B"]\n\n1. d4 {closed} d5 0-1', "game 1: a comment"),
        ('1. e4 (1. d4 e5 1-0\n\n[Event "B"]\n\n1. d4 d5 0-1', "game 1: a comment or variation"),
    ],
)
def test_an_ambiguous_pgn_is_refused(content, message, written):
    with pytest.raises(InputError, match=message):
        written("pgn", content)


def test_compressed_files_and_archives_are_read_and_the_rest_is_named(tmp_path):
    assert gathered(INPUTS / "month.pgn.zst").positions == 8
    inner, folder = tmp_path / "inner", tmp_path / "games"
    (inner / "__MACOSX").mkdir(parents=True)
    (folder / ".copies").mkdir(parents=True)
    for path in (inner / "a.pgn", inner / "b.PGN", inner / "__MACOSX/._a.pgn", folder / ".copies/a.pgn"):
        path.write_bytes(PGN)
    for suffix, library in {"gz": gzip, "bz2": bz2, "XZ": lzma}.items():
        (folder / f"one.pgn.{suffix}").write_bytes(library.compress(PGN))
    for kind in ("zip", "gztar", "bztar"):
        shutil.make_archive(folder / "two", kind, inner)
    (folder / "more.7z").write_bytes(b"7z")
    records = gathered(folder)
    assert records.positions == 4 * (3 + 2 * 3)
    assert all(words in records.note for words in ("Passed over", ": 5,", ".copies", "more.7z", "._a.pgn"))


@pytest.mark.parametrize("suffix", ["pgn.gz", "pgn.bz2", "pgn.xz", "pgn.zst", "zip", "tar.gz"])
def test_a_broken_download_is_named(suffix, tmp_path):
    (tmp_path / "a.pgn").write_bytes(b"".join(b"1. e4 {%d} 1-0\n" % number for number in range(500)))
    plain = (tmp_path / "a.pgn").read_bytes()
    whole = {
        "pgn.gz": lambda: gzip.compress(plain),
        "pgn.bz2": lambda: bz2.compress(plain),
        "pgn.xz": lambda: lzma.compress(plain),
        "pgn.zst": (INPUTS / "month.pgn.zst").read_bytes,
        "zip": lambda: Path(shutil.make_archive(tmp_path / "b", "zip", tmp_path, "a.pgn")).read_bytes(),
        "tar.gz": lambda: Path(shutil.make_archive(tmp_path / "b", "gztar", tmp_path, "a.pgn")).read_bytes(),
    }[suffix]()
    (path := tmp_path / f"cut.{suffix}").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=f"cut.{suffix}: it cannot be unpacked"):
        gathered(path)


def test_the_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.pgn", PGN * 1000)
    monkeypatch.setattr(files, "MOST_BYTES", 10_000)
    with pytest.raises(InputError, match="Name fewer"):
        gathered(tmp_path / "a.zip")
