package scaffold

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestScriptsAreToldFromModules(t *testing.T) {
	for source, want := range map[string]bool{
		guard: true,
		"if __name__ == '__main__': app.run(main)":     true,
		"if True:\r\n\traise SystemExit(main())\r\n":   true,
		"for i in range(9):\n    step(i)":              true,
		"def main():\n    pass\n\nmain()":              true,
		"history = model.fit(\n  x,\n)":                true,
		"try:\n  import a\nexcept:\n  pass\nfire(a)":   true,
		"x = f(')')\nrun(x)":                           true,
		module:                                         false,
		"if __name__ == '__main__':\n    pass":         false,
		"'''Usage:\nmain()\n'''\n# main()":             false,
		"@command()\ndef main(\na,\n):\n    run(a)":    false,
		"class A:\n    b = c()\n    d()":               false,
		"LAYERS = [\nLinear(1),\n]\nlog = getLogger()": false,
		"try:\n  import a\nexcept:\n  print('no a')":   false,
		"sys.path.insert(0, '..')\ngym.register('A')":  false,
		"torch.manual_seed(0)\nnp.random.seed(0)":      false,
	} {
		testenv.Equal(t, source, doesWork(source), want)
	}
}

func TestTorchrunIsUsedOrOffered(t *testing.T) {
	const onEachGPU = "torchrun --nproc_per_node=gpu train.py"
	for _, c := range []struct{ source, run, offered string }{
		{source: `dist.init_process_group("nccl")`, run: onEachGPU},
		{source: `dist.init_process_group("gloo")`, run: "torchrun train.py", offered: onEachGPU},
		{source: `print(os.environ["LOCAL_RANK"])`, run: "torchrun train.py", offered: onEachGPU},
		{source: "if os.environ.get('RANK'):\n  init_process_group('nccl')", run: "python3 train.py", offered: onEachGPU},
		{source: "if args.distributed:\n  init_process_group('nccl')", run: "python3 train.py", offered: onEachGPU},
		{source: "utils.init_distributed_mode(args)", run: "python3 train.py", offered: onEachGPU},
		{source: "def work():\n  init_process_group('nccl')\nmp.spawn(work)", run: "python3 train.py"},
		{source: works, run: "python3 train.py"},
	} {
		t.Chdir(testenv.Dir(t, contents{"train.py": c.source}))
		file, role := create(t)
		_, comment, _ := strings.Cut(file.render(), "\n# run: ")
		offered, _, _ := strings.Cut(comment, "\n")
		testenv.Equal(t, "the command for "+c.source, string(role.Command.Script), c.run)
		testenv.Equal(t, "the offer for "+c.source, offered, c.offered)
	}
}
