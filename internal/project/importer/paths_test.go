package importer

import (
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestMovedPathsStayInTheirWords(t *testing.T) {
	const same = ""
	for script, want := range map[string]string{
		`cat /data/a /data`:            `cat "$DATA"/a "$DATA"`,
		`a --in=/data,/data/big/b`:     `a --in="$DATA","$OUT"/big/b`,
		`cat "/data/a b" '/data/$c'`:   `cat "${DATA}/a b" ''"$DATA"'/$c'`,
		`python -c "open('/data')"`:    `python -c "open('${DATA}')"`,
		`echo "$(ls /data)"`:           `echo "$(ls "$DATA")"`,
		`A=${A:-/data} B=b:/data`:      `A=${A:-"$DATA"} B=b:"$DATA"`,
		`ls ~/m "$HOME/m/a" ${HOME}/m`: `ls "$M" "${M}/a" "$M"`,
		"cat <<END\nat: /data\nEND":    "cat <<END\nat: ${DATA}\nEND",

		`ls /database /data.txt /mnt/data data`: same,
		`ls "$a"/data $b/data gs://data`:        same,
		`ls # /data`:                            same,
	} {
		c := &conversion{}
		c.addMove(move{from: "/data/", variable: "DATA"})
		c.addMove(move{from: "/data/big", variable: "OUT", below: "/big"})
		c.addMove(move{from: "~/m", variable: "M"})
		if want == same {
			want = script
		}
		testenv.Equal(t, script, c.relocate(script), want)
		testenv.Equal(t, "the losses of "+script, len(c.losses), 0)
	}
}

func TestMountsAreRewrittenOrListed(t *testing.T) {
	const mounts = "file_mounts: {/conf: ./conf, /results: {name: b, mode: MOUNT}, /app: ., ~/sky_workdir/d: gs://lab/d}\n"
	for source, want := range map[string]string{
		mounts + "run: cat /conf/a >/results/a": `conf: ./conf|run: cat "$SORTIE_INPUT_CONF"/a >"$SORTIE_OUTPUT"/results/a|` +
			`setup: mkdir -p "$SORTIE_OUTPUT/results"|from: gs://lab/d|at: d|!JOB_WORKDIR|!sortie has nothing like it`,
		mounts + "envs: {A: /conf/a, B: /app}\nrun: a":                                  "A: ${SORTIE_INPUT_CONF}/a|B: ${PWD}",
		mounts + "run: cd /app/a ~/sky_workdir":                                         `JOB_WORKDIR: ${PWD}|run: cd "$JOB_WORKDIR"/a "$JOB_WORKDIR"`,
		mounts + "run: |\n  cat <<'END'\n  at: /conf\n  END":                            "/conf stays in a script|at: /conf",
		"head_node: {}\nfile_mounts: {/w: ./w}\nsetup_commands: [pip install /w/a.whl]": `- pip install "$SORTIE_INPUT_W"/a.whl`,
	} {
		expectPieces(t, mustImport(t, source), want)
	}
}
