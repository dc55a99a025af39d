package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

func words(path string) string {
	return strings.Join(strings.Fields(string(testkit.Must(os.ReadFile(path)))), " ")
}

// Go code in the docs must be an excerpt of an example, which the compiler checks. Links must lead to a file.
func TestDocsShowCompiledCodeAndLinkToFiles(t *testing.T) {
	t.Chdir("../../..")
	var compiled string
	testkit.OK(filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(path, "example") && strings.HasSuffix(path, ".go") {
			compiled += words(path)
		}
		return err
	}))
	for _, page := range append(testkit.Must(filepath.Glob("docs/*.md")), "README.md", "CHANGELOG.md") {
		for _, block := range regexp.MustCompile("```go (.*?) ```").FindAllStringSubmatch(words(page), -1) {
			if !strings.Contains(compiled, block[1]) {
				t.Errorf("%s shows code that is in no example: %s", page, block[1])
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([^:#)]+)[#)]`).FindAllStringSubmatch(words(page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
