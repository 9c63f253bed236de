package ssh

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

func localUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return os.Getenv("USER")
}

// accountHome is the home directory as ssh sees it, which need not be HOME.
func accountHome() string {
	if current, err := user.Current(); err == nil {
		return current.HomeDir
	}
	return os.Getenv("HOME")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// orUnderHOME takes a file that is missing from the account's home directory from HOME, if it is
// there. The two differ in many containers and CI jobs, whose users put their keys under HOME.
func orUnderHOME(path string) string {
	rest, inHome := strings.CutPrefix(path, filepath.Clean(accountHome())+"/")
	other := filepath.Join(os.Getenv("HOME"), rest)
	if inHome && filepath.IsAbs(other) && !exists(path) && exists(other) {
		return other
	}
	return path
}

// tokens has the value of each of OpenSSH's % tokens for one host, by its letter.
// ssh -G leaves them in IdentityFile, CertificateFile, ProxyJump and the commands.
type tokens map[byte]string

func newTokens(config hostConfig, to destination, home string) tokens {
	machine, _ := os.Hostname() // Without a name, %l and %L are empty.
	short, _, _ := strings.Cut(machine, ".")
	return tokens{
		'%': "%", 'C': config.get("controlpath"), 'd': home, 'h': config.get("hostname"), 'i': strconv.Itoa(os.Getuid()),
		'j': config.optional("proxyjump"), 'k': cmp.Or(config.get("hostkeyalias"), to.host), 'L': short, 'l': machine,
		'n': to.host, 'p': config.get("port"), 'r': config.get("user"), 'u': localUser(),
	}
}

var (
	token           = regexp.MustCompile(`%.`)
	tokenOrVariable = regexp.MustCompile(`%.|\$\{[^}]+\}`)
)

// value leaves alone what it does not know, so that an error shows it as it was written.
func (t tokens) value(match string) string {
	value, known := t[match[1]]
	if match[0] == '$' {
		value, known = os.LookupEnv(match[2 : len(match)-1])
	}
	if !known {
		return match
	}
	return value
}

// expand replaces the tokens alone, since the variables in a command belong to its shell.
func (t tokens) expand(text string) string { return token.ReplaceAllStringFunc(text, t.value) }

func (t tokens) expandWithVariables(text string) string {
	return tokenOrVariable.ReplaceAllStringFunc(text, t.value)
}

// path expands the tokens, ${NAME} and ~ in the name of a file.
func (t tokens) path(name string) string { return t.expandHome(t.expandWithVariables(name)) }

func (t tokens) expandHome(path string) string {
	first, rest, _ := strings.Cut(path, "/")
	if first == "~" {
		path = filepath.Join(t['d'], rest)
	} else if name, named := strings.CutPrefix(first, "~"); named {
		if account, err := user.Lookup(name); err == nil {
			path = filepath.Join(account.HomeDir, rest)
		}
	}
	return orUnderHOME(path)
}

func (t tokens) paths(names []string) []string {
	var paths []string
	for _, name := range names {
		if !strings.EqualFold(name, "none") {
			paths = append(paths, t.path(name))
		}
	}
	return paths
}

// knownHostsFiles splits a list of files, in which ssh has already replaced the tokens if it takes any there.
// ssh -G prints no quotes, so a word belongs to the name before it unless it can be a file by itself.
func (t tokens) knownHostsFiles(list string) []string {
	if list == "" {
		return nil
	}
	var files []string
	for word := range strings.SplitSeq(list, " ") {
		if len(files) == 0 || strings.HasPrefix(word, "/") || strings.HasPrefix(word, "~") || exists(word) {
			files = append(files, word)
		} else {
			files[len(files)-1] += " " + word
		}
	}
	for i, file := range files {
		files[i] = t.expandHome(file)
	}
	return files
}
