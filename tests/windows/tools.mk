# Wine and a Windows Python, unpacked under .tools/windows. Needs Debian on x86-64 and micromamba.

WINDOWS_PYTHON ?= 3.12
WINDOWS := $(CURDIR)/.tools/windows
WINE_DLLS := $(WINDOWS)/wine/usr/lib/x86_64-linux-gnu/wine/x86_64-windows
WINE_PACKAGES := wine64 libwine libz-mingw-w64 libunwind8
WINDOWS_HOME := $(WINDOWS)/python$(WINDOWS_PYTHON)
WINDOWS_SITE := $(WINDOWS_HOME)/Lib/site-packages

# Wine's other dependencies are for screens, sound and devices. Debian's installer would put zlib among its DLLs.
$(WINDOWS)/wine/.unpacked:
	mkdir -p $(@D)
	cd $(@D) && { apt-get download -q $(WINE_PACKAGES) || { apt-get update -q && apt-get download -q $(WINE_PACKAGES); }; }
	cd $(@D) && for package in *.deb; do dpkg-deb --extract $$package . && rm $$package || exit; done
	cp $(@D)/usr/x86_64-w64-mingw32/lib/zlib1.dll $(WINE_DLLS)
	printf 'Wine builtin DLL\0' | dd of=$(WINE_DLLS)/zlib1.dll bs=1 seek=64 conv=notrunc status=none
	touch $@

# micromamba adds a `lib` beside `Lib`, and Windows cannot tell the two apart.
$(WINDOWS_HOME)/.created:
	CONDA_OVERRIDE_WIN=10 micromamba create -qy --platform win-64 -p $(@D) -c conda-forge python=$(WINDOWS_PYTHON)
	rm -rf $(@D)/lib
	touch $@

# pip reads markers as for this machine, so it misses click's colorama. The code under test is the checkout's.
$(WINDOWS_HOME)/.installed: pyproject.toml $(WINDOWS_HOME)/.created | $(BIN)/python
	rm -rf $(WINDOWS_SITE)
	$(BIN)/python -m pip install --quiet --no-compile --target $(WINDOWS_SITE) --only-binary :all: \
	    --platform win_amd64 --python-version $(WINDOWS_PYTHON) . colorama
	rm -r $(WINDOWS_SITE)/telemetry_core $(WINDOWS_SITE)/telemetry_plugins
	printf '%s\n' ../../../../.. ../../../../../plugins > $(WINDOWS_SITE)/checkout.pth
	touch $@
