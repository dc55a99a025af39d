package docs

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/throttle/throttle/internal/test/testkit"
)

func words(path string) string {
	return strings.Join(strings.Fields(string(testkit.Must(os.ReadFile(path)))), " ")
}

// Go code in the docs must be an excerpt of an example, which the compiler checks. Links must lead to a file or a heading.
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
		for _, link := range regexp.MustCompile(`\]\(([^:#)]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(words(page), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" && !slices.Contains(anchors(target), link[2]) {
				t.Errorf("%s: %s has no heading for #%s", page, target, link[2])
			}
		}
	}
}

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*?)\r?$`).FindAllSubmatch(testkit.Must(os.ReadFile(page)), -1) {
		name := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(string(heading[1])), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}
